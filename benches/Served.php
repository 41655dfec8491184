<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** A side of a row that goes through nginx and FPM. */
final class Served
{
    public const BASELINE = 'the request with no limiter';

    /**
     * @param string $id tells the front controller which side to run
     * @param string $setting what it needs for that, such as a DSN
     * @param list<\RateLimiter\Tests\Support\RedisServer> $servers whose work is counted
     */
    public function __construct(
        public readonly string $name,
        public readonly Role $role,
        public readonly string $id,
        public readonly string $setting,
        public readonly array $servers = [],
    ) {
    }

    public static function baseline(string $setting): self
    {
        return new self(self::BASELINE, Role::Baseline, 'none', $setting);
    }
}
