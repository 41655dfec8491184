<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** The algorithms, each slow enough that nothing expires or refills during a round. */
enum Algorithm: string
{
    case Fixed = 'fixed';
    case Sliding = 'sliding';
    case Bucket = 'bucket';
    case Queue = 'queue';
    case Approximate = 'approximate';

    public const PERIOD = 3600;

    public function label(): string
    {
        return match ($this) {
            self::Bucket => 'token bucket',
            self::Queue => 'leaky bucket',
            default => "$this->value window",
        };
    }

    /** The text of a limit with that capacity. */
    public function limit(int $capacity, int $hours = 1): string
    {
        return match ($this) {
            self::Bucket => "120/{$hours}h burst $capacity",
            self::Queue => "120/{$hours}h queue " . ($capacity - 1),
            default => "$capacity/{$hours}h $this->value",
        };
    }

    /** The peer's argument: a window's length, or the time that a bucket takes for one hit, in microseconds. */
    public function microseconds(int $hours = 1): int
    {
        return intdiv($hours * self::PERIOD * 1_000_000, $this === self::Bucket || $this === self::Queue ? 120 : 1);
    }
}
