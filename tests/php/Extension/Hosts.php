<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

/** Hosts on one Redis, each with shared memory of its own. */
final class Hosts
{
    private readonly string $dsn;

    public function __construct(array $options)
    {
        $this->dsn = Stores::dsn('redis', $options + ['on_failure' => 'throw']);
    }

    public function dsn(): string
    {
        return "$this->dsn&shm_dir=" . TempDir::create();
    }

    public function limiter(array $options = []): \RateLimiter
    {
        return new \RateLimiter($this->dsn(), $options);
    }

    /** Runs the code in two processes on each of three hosts at once, and lists what they returned. */
    public function race(string $code, array $variables = []): array
    {
        $dsns = [$this->dsn(), $this->dsn(), $this->dsn()];

        return Script::race(6, '$limiter = new RateLimiter($dsns[$worker % 3]);' . $code, $variables + compact('dsns'));
    }

    /** How many of that many hits on the key `k` are admitted. */
    public static function admitted(\RateLimiter $limiter, string $limit, int $hits): int
    {
        return count(array_filter(range(1, $hits), fn () => $limiter->consume('k', $limit)->allowed));
    }

    public static function roundTrips(\RateLimiter $limiter, string $limit, int $hits): int
    {
        $before = $limiter->stats()['round_trips'];
        self::admitted($limiter, $limit, $hits);

        return $limiter->stats()['round_trips'] - $before;
    }
}
