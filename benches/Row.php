<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** One published measurement. */
final class Row
{
    /**
     * @param \Closure(): list<Series> $measure runs in a process of its own, and starts the servers that it needs
     * @param ?float $target the least ratio that is wanted
     * @param Figure $compared what the ratio is taken of
     */
    public function __construct(
        public readonly string $title,
        public readonly \Closure $measure,
        public readonly ?float $target = null,
        public readonly Figure $compared = Figure::Time,
    ) {
    }
}
