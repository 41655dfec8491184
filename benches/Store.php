<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\TempDir;

/** Where a row keeps its counters: this host's shared memory, or a Redis of its own. */
final class Store
{
    private function __construct(public readonly string $dsn, public readonly ?RedisServer $server = null)
    {
    }

    public static function sharedMemory(): self
    {
        return new self('shm://bench?size=32M&shm_dir=' . TempDir::create());
    }

    /** An outage throws, or the fallback's speed would pass for Redis's. */
    public static function redis(): self
    {
        $server = new RedisServer();
        $options = 'on_failure=throw&timeout=5&shm_dir=' . TempDir::create();

        return new self("redis://127.0.0.1:$server->port?$options", $server);
    }

    public function limiter(array $options = []): \RateLimiter
    {
        return new \RateLimiter($this->dsn, $options);
    }

    public function flush(): void
    {
        $this->server?->call('FLUSHALL');
    }

    /** A side that keeps its counters in this store. */
    public function side(string $name, Role $role, \Closure $run): Side
    {
        return new Side($name, $role, $run, $this->flush(...), $this->server);
    }
}
