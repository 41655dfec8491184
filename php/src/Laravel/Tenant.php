<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Support\ConfigurationUrlParser;

/**
 * Keeps tenants apart where the app chose the counters' store or prefix itself. A tenant is known by how its cache
 * differs from the one in the configuration files.
 *
 * @internal
 */
final class Tenant
{
    /** @var array<string, ?string> the limiter's entry in `cache.stores` */
    private readonly array $cache;

    /** @param ?string $connection a Redis connection that is used in place of the cache */
    public function __construct(private readonly Settings $settings, private readonly ?string $connection)
    {
        /** @var array{limiter?: ?string, default?: ?string, prefix?: ?string, stores?: array<array<string, ?string>>} */
        $caches = $settings->atBoot('cache') ?? [];
        $cache = $caches['stores'][($caches['limiter'] ?? null) ?: $caches['default'] ?? ''] ?? [];
        $this->cache = ['prefix' => $cache['prefix'] ?? $caches['prefix'] ?? ''] + $cache;
    }

    /** The Redis prefix and the cache prefix, which keep this app's keys apart from other apps'. */
    public function sharedPrefix(): string
    {
        return $this->redis($this->cache['connection'] ?? null)->prefix() . ($this->cache['prefix'] ?? '');
    }

    /** Empty while the cache is as configured. */
    public function suffix(Place $now): string
    {
        $prefix = $this->cache['prefix'] ?? '';
        $redis = $now->connection();
        $changes = array_filter([
            // Some stores have no prefix, and some end it with a colon.
            'prefix' => in_array($now->prefix(), [$prefix, "$prefix:"], true) ? null : $now->prefix(),
            'tags' => $now->tags,
            'redis' => $redis === null ? null : $this->otherRedis($redis),
            'sql' => $now->sql === null ? null : $this->otherSql($now->sql),
            'directory' => $now->directory === null ? null : $this->otherDirectory($now->directory),
        ], static fn (mixed $change): bool => !in_array($change, [null, '', []], true));

        return $changes === [] ? '' : substr(hash('sha256', serialize($changes)), 0, 16) . ':';
    }

    /** @return array<string, string> */
    private function otherRedis(RedisConnection $now): array
    {
        $configured = $this->redis($this->connection ?? $this->cache['connection'] ?? null);

        return array_diff_assoc(
            ['prefix' => $now->prefix(), 'server' => $now->identity()],
            ['prefix' => $configured->prefix(), 'server' => $configured->identity()],
        );
    }

    /**
     * @param array<array-key, mixed> $now
     * @return array<array-key, mixed>
     */
    private function otherSql(array $now): array
    {
        /** @var array{default?: string, connections?: array<array<string, mixed>>} $databases */
        $databases = $this->settings->atBoot('database') ?? [];
        $name = ($this->cache['connection'] ?? null) ?: $databases['default'] ?? '';
        /** @var array{write?: array<string, mixed>, ...} $configured */
        $configured = (new ConfigurationUrlParser())->parseConfiguration($databases['connections'][$name] ?? []);
        $configured = ($configured['write'] ?? []) + $configured + Place::SQL;

        return array_filter(
            $now,
            static fn (mixed $value, int|string $setting): bool => $value !== $configured[$setting],
            ARRAY_FILTER_USE_BOTH,
        );
    }

    /** Without the app's own folder, which may differ between hosts and releases. */
    private function otherDirectory(string $now): ?string
    {
        return $now === ($this->cache['path'] ?? null) ? null : str_replace(base_path(), '', $now);
    }

    private function redis(?string $connection): RedisConnection
    {
        /** @var array<string, mixed> $redis */
        $redis = $this->settings->atBoot('database.redis') ?? [];

        return RedisConnection::named($connection ?: 'default', $redis);
    }
}
