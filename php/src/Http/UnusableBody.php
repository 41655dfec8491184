<?php

declare(strict_types=1);

namespace RateLimiter\Http;

/**
 * A body that a rule cannot measure or read. The code is the response's status.
 *
 * @internal
 */
final class UnusableBody extends \RuntimeException
{
}
