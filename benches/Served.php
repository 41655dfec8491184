<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\RedisServer;

/** A side of a row that goes through nginx and FPM. */
final class Served
{
    public const BASELINE = 'the request with no limiter';

    /**
     * @param string $id tells the front controller which side to run
     * @param string $setting the file that holds what it needs for that
     * @param ?RedisServer $server whose work is counted
     */
    public function __construct(
        public readonly string $name,
        public readonly Role $role,
        public readonly string $id,
        public readonly string $setting,
        public readonly ?RedisServer $server = null,
    ) {
    }

    public static function baseline(string $setting): self
    {
        return new self(self::BASELINE, Role::Baseline, 'none', $setting);
    }
}
