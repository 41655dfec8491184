<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

enum Role
{
    case Ours;
    /** The peer that costs least is the one that the ratio is taken against. */
    case Peer;
    /** Shown for scale. No ratio is taken against it. */
    case Reference;
    /** The work without a limiter. Its time is taken off the others'. */
    case Baseline;
}
