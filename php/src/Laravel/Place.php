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

    public readonly string $prefix;
    /** @var array{string, array<array-key, mixed>, array<string, mixed>}|null see `RedisConnection::named()` */
    private ?array $redis = null;
    /** @var array<array-key, mixed>|null */
    public ?array $sql = null;
    public ?string $directory = null;
    /** @var array<array-key, mixed> */
    public array $tags = [];

    public function __construct(Cache $cache)
    {
        $store = $cache->getStore();
        $prefix = "{$store->getPrefix()}";
        if ($store instanceof RedisStore) {
            $this->redis = self::redis($store);
            // Laravel 10 adds a colon.
            $hasColon = str_ends_with($prefix, ':') && str_starts_with(Application::VERSION, '10.');
            $prefix = $hasColon ? substr($prefix, 0, -1) : $prefix;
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
        $this->prefix = $prefix;
    }

    public function is(self $other): bool
    {
        return get_object_vars($this) === get_object_vars($other);
    }

    public function connection(): ?RedisConnection
    {
        return $this->redis === null ? null : RedisConnection::named($this->redis[0], $this->redis[1], $this->redis[2]);
    }

    /** @return array{string, array<array-key, mixed>, array<string, mixed>} */
    private static function redis(RedisStore $store): array
    {
        $manager = $store->getRedis();
        // These fields have no getters.
        $name = (string) get_mangled_object_vars($store)["\0*\0connection"] ?: 'default';
        /** @var array<string, array<array-key, mixed>|string|null> $fields */
        $fields = get_mangled_object_vars($manager);
        $client = $fields["\0*\0driver"] ?? '';
        $isStock = $manager::class === RedisManager::class && !isset($fields["\0*\0customCreators"][$client]);
        $settings = ['client' => $isStock ? $client : 'custom'] + (array) ($fields["\0*\0config"] ?? []);

        return [$name, $settings, self::ofOpenClient($fields["\0*\0connections"][$name] ?? null, $isStock)];
    }

    /** @return array<string, mixed> the settings that can be changed on it */
    private static function ofOpenClient(mixed $connection, bool $isStock): array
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
            $open += $isStock ? ['host' => $client->getHost(), 'port' => max(0, $client->getPort())] : [];
        }

        return $open;
    }
}
