<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

enum Role
{
    case Ours;
    /** The fastest peer of a row is the one that the ratio is taken against. */
    case Peer;
    /** Shown for scale. It does another job, so no ratio is taken against it. */
    case Reference;
}
