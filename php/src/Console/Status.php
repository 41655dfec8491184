<?php

declare(strict_types=1);

namespace RateLimiter\Console;

/**
 * Exit codes.
 *
 * @internal
 */
enum Status: int
{
    case Ok = 0;
    /** The command ran, and its answer is a denial, a failed check or an inexact replay. */
    case No = 1;
    /** Bad arguments, rules or settings. */
    case Mistake = 2;
    case Unreachable = 3;
}
