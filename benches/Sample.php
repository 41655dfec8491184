<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** One round of one side, for each operation. Times are nanoseconds. */
final class Sample
{
    public function __construct(
        public readonly float $time,
        public readonly ?float $trips = null,
        public readonly ?float $redisCpu = null,
    ) {
    }
}
