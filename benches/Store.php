<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Internal\Probe;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\TempDir;

/** Where a row keeps its counters: this host's shared memory, or Redis servers. */
final class Store
{
    /** @param list<RedisServer> $servers */
    private function __construct(
        public readonly string $label,
        public readonly string $dsn,
        public readonly array $servers = [],
        public readonly ?int $port = null,
    ) {
    }

    public static function sharedMemory(string $size = '32M'): self
    {
        return new self('Shared memory', "shm://bench?size=$size&shm_dir=" . TempDir::create());
    }

    /** @param ?int $port of a proxy before the server */
    public static function redis(RedisServer $server = new RedisServer(), ?int $port = null): self
    {
        $port ??= $server->port;

        return new self('Redis', self::remote("redis://127.0.0.1:$port"), [$server], $port);
    }

    /** @param list<RedisServer> $primaries */
    public static function cluster(array $primaries): self
    {
        return new self('Cluster', self::remote("redis+cluster://127.0.0.1:{$primaries[0]->port}"), $primaries);
    }

    public function limiter(array $options = []): \RateLimiter
    {
        return new \RateLimiter($this->dsn, $options);
    }

    public function flush(): void
    {
        array_map(fn ($server) => $server->call('FLUSHALL'), $this->servers);
    }

    /** On Redis, `MEMORY USAGE` of all that it holds. In shared memory, a share of the segment. */
    public function bytesPerKey(int $keys): float
    {
        if (!$this->servers) {
            $segment = Probe::segment($this->limiter());
            $share = max(1 / $segment['slots'], $segment['log_entries'] / $segment['log_capacity'] / $keys);

            return $share * $segment['bytes'];
        }
        $script = "local sum = 0
            for _, key in ipairs(redis.call('KEYS', '*')) do
              sum = sum + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', '0')
            end
            return sum";

        return array_sum(array_map(fn ($server) => $server->call('EVAL', $script, 0), $this->servers)) / $keys;
    }

    /** A side that keeps its counters in this store's Redis. */
    public function side(string $name, Role $role, \Closure $run): Side
    {
        return new Side($name, $role, $run, $this->flush(...), $this->servers, $this->bytesPerKey(...));
    }

    /** An outage throws, or the fallback's speed would pass for Redis's. */
    private static function remote(string $address): string
    {
        return "$address?on_failure=throw&timeout=5&shm_dir=" . TempDir::create();
    }
}
