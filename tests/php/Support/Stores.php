<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/**
 * The stores for data providers. A provider gives names, and `dsn()` makes an empty store of that name.
 * The variable IMITATION puts one of the {@see Imitations} in place of `redis`.
 */
final class Stores
{
    /** Stores that processes share. */
    public static function real(): array
    {
        return ['shm' => ['shm'], 'redis' => ['redis'], 'cluster' => ['cluster']];
    }

    public static function all(): array
    {
        return ['memory' => ['memory']] + self::real();
    }

    public static function dsn(string $store, array $options = []): string
    {
        $remote = $options + ['prefix' => bin2hex(random_bytes(4)) . ':', 'timeout' => 10, 'connect_timeout' => 10];

        return match ($store) {
            'memory' => 'memory://' . ($options ? '?' . self::query($options) : ''),
            'shm' => self::withOptions('shm://test', $options),
            'redis' => (getenv('IMITATION') ? Imitations::shared(getenv('IMITATION')) : RedisServer::shared())
                ->dsn($remote),
            'cluster' => RedisCluster::shared()->dsn($remote),
        };
    }

    public static function limiter(string $store, array $options = []): \RateLimiter
    {
        return new \RateLimiter(self::dsn($store, $options));
    }

    /** Adds the options to a DSN, and gives it small shared memory in a new folder unless they say otherwise. */
    public static function withOptions(string $dsn, array $options = []): string
    {
        return "$dsn?" . self::query($options + ['shm_dir' => TempDir::create(), 'size' => '2M']);
    }

    private static function query(array $options): string
    {
        return http_build_query($options, encoding_type: PHP_QUERY_RFC3986);
    }
}
