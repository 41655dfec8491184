<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** The `clock` option of `memory://`. */
final class FakeClock
{
    /** 2027-01-01T00:00:00Z */
    public const START = 1_798_761_600.0;

    public function __construct(public float $now = self::START)
    {
    }

    public function __invoke(): float
    {
        return $this->now;
    }

    public function advance(float $seconds): void
    {
        $this->now += $seconds;
    }

    /** A new limiter on this clock. */
    public function limiter(array $options = []): \RateLimiter
    {
        return new \RateLimiter('memory://', ['clock' => $this] + $options);
    }
}
