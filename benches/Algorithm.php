<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** The algorithms, each slow enough that nothing expires or refills during a round. */
enum Algorithm: string
{
    case Fixed = 'fixed';
    case Sliding = 'sliding';
    case Bucket = 'bucket';
    case Approximate = 'approximate';

    public const PERIOD = 3600;

    /** The text of a limit with that capacity. */
    public function limit(int $capacity, int $hours = 1): string
    {
        return $this === self::Bucket ? "120/{$hours}h burst $capacity" : "$capacity/{$hours}h $this->value";
    }

    /** The peer's argument: a window's length, or the time that a bucket takes for one hit, in microseconds. */
    public function microseconds(int $hours = 1): int
    {
        return intdiv($hours * self::PERIOD * 1_000_000, $this === self::Bucket ? 120 : 1);
    }
}
