<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Cache\DatabaseStore;
use Illuminate\Cache\FileStore;
use Illuminate\Cache\RedisStore;
use Illuminate\Cache\TaggedCache;
use Illuminate\Contracts\Cache\Repository as Cache;
use Illuminate\Database\Connection as SqlConnection;
use Illuminate\Foundation\Application;
use Illuminate\Redis\Connections\PhpRedisClusterConnection;
use Illuminate\Redis\Connections\PhpRedisConnection;
use Illuminate\Redis\Connections\PredisConnection;
use Illuminate\Redis\RedisManager;
use Predis\Client as Predis;
use Predis\Command\Processor\KeyPrefixProcessor;

/**
 * Where a Laravel cache would write at this moment, read from its objects. Tenancy packages change those and leave
 * the configuration, or the other way round. Reading opens no connection.
 *
 * @internal
 */
final class Place
{
    /** The settings that tell one tenant's SQL tables from another's, with their defaults. */
    public const SQL = ['host' => null, 'port' => null, 'database' => null, 'search_path' => null, 'prefix' => ''];

    private readonly string $prefix;
    /** @var array{string, string, array<array-key, mixed>, array<string, mixed>}|null */
    private ?array $redis = null;
    /** @var array<array-key, mixed>|null */
    public ?array $sql = null;
    public ?string $directory = null;
    /** @var array<array-key, mixed> */
    public array $tags = [];

    public function __construct(Cache $cache)
    {
        $store = $cache->getStore();
        $this->prefix = "{$store->getPrefix()}";
        if ($store instanceof RedisStore) {
            $this->redis = self::redis($store);
        } elseif ($store instanceof FileStore) {
            $this->directory = $store->getDirectory();
        } elseif ($store instanceof DatabaseStore && ($sql = $store->getConnection()) instanceof SqlConnection) {
            /** @var array<string, mixed> $settings */
            $settings = $sql->getConfig();
            $this->sql = ['database' => $sql->getDatabaseName(), 'prefix' => $sql->getTablePrefix()]
                + array_intersect_key($settings, self::SQL);
        }
        if ($cache instanceof TaggedCache) {
            $this->tags = $cache->getTags()->getNames();
        }
    }

    public function is(self $other): bool
    {
        return $this->redis === $other->redis && $this->prefix === $other->prefix && $this->tags === $other->tags
            && $this->sql === $other->sql && $this->directory === $other->directory;
    }

    /** The cache's prefix, less the colon that Laravel 10 adds on Redis. */
    public function prefix(): string
    {
        return $this->redis !== null && (int) Application::VERSION === 10 && str_ends_with($this->prefix, ':')
            ? substr($this->prefix, 0, -1)
            : $this->prefix;
    }

    public function connection(): ?RedisConnection
    {
        if ($this->redis === null) {
            return null;
        }
        [$name, $client, $settings, $open] = $this->redis;

        return RedisConnection::named($name, ['client' => $client] + $settings, $open);
    }

    /**
     * The connection's name, the client, the manager's settings, and those of the client if it is open.
     *
     * @return array{string, string, array<array-key, mixed>, array<string, mixed>}
     */
    private static function redis(RedisStore $store): array
    {
        // @mago-expect analysis:invalid-type-cast These fields have no getters.
        $name = (string) ((array) $store)["\0*\0connection"] ?: 'default';
        $manager = $store->getRedis();
        /** @var array<string, array<array-key, mixed>|string|null> $fields */
        $fields = (array) $manager; // @mago-expect analysis:invalid-type-cast
        /** @var string $client */
        $client = $fields["\0*\0driver"] ?? '';
        $isStock = $manager::class === RedisManager::class && !isset($fields["\0*\0customCreators"][$client]);
        /** @var ?object $open */
        $open = $fields["\0*\0connections"][$name] ?? null;

        return [
            $name,
            $isStock ? $client : 'custom',
            (array) ($fields["\0*\0config"] ?? []),
            $open === null ? [] : self::ofOpenClient($open, $isStock),
        ];
    }

    /** @return array<string, mixed> the settings that can be changed on it */
    private static function ofOpenClient(object $connection, bool $isStock): array
    {
        if ($connection instanceof PredisConnection) {
            /** @var Predis $client */
            $client = $connection->client();
            $prefix = $client->getOptions()->prefix;

            return ['prefix' => $prefix instanceof KeyPrefixProcessor ? $prefix->getPrefix() : ''];
        }
        if (!$connection instanceof PhpRedisConnection) {
            return [];
        }
        /** @var \Redis $client or a RedisCluster */
        $client = $connection->client();
        $open = ['prefix' => (string) $client->getOption(\Redis::OPT_PREFIX)];
        if (!$connection instanceof PhpRedisClusterConnection && $client->isConnected()) {
            $open['database'] = $client->getDbNum();
            // A custom client's server may change with each failover.
            $open += $isStock ? ['host' => $client->getHost(), 'port' => $client->getPort()] : [];
        }

        return $open;
    }
}
