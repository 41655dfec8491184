<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RedisStore;
use Illuminate\Cache\Repository;
use Illuminate\Support\Facades\Cache;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\Facades\Redis;

/** The ways in which tenancy packages and apps switch to a tenant, each given the tenant's number. */
final class Tenancy
{
    /** As stancl/tenancy's Redis bootstrapper. */
    public static function clientPrefix(int $tenant, string $connection = 'cache'): void
    {
        $client = Redis::connection($connection)->client();
        $client instanceof \Redis
            ? $client->setOption(\Redis::OPT_PREFIX, "tenant$tenant:")
            : $client->getOptions()->prefix->setPrefix("tenant$tenant:");
    }

    public static function defaultClientPrefix(int $tenant): void
    {
        self::clientPrefix($tenant, 'default');
    }

    /** As stancl/tenancy 4's cache bootstrapper. */
    public static function storePrefix(int $tenant): void
    {
        Cache::getStore()->setPrefix("tenant$tenant");
    }

    /** As spatie/laravel-multitenancy's task, which does not reach a limiter that the app has already made. */
    public static function configuredPrefix(int $tenant): void
    {
        config(['cache.prefix' => "tenant$tenant"]);
        self::forget('cache', 'cache.store');
    }

    public static function configuredPrefixAndNewLimiter(int $tenant): void
    {
        self::configuredPrefix($tenant);
        self::forget(RateLimiter::class);
    }

    public static function otherStore(int $tenant): void
    {
        $store = ['driver' => 'redis', 'connection' => "tenant$tenant"];
        config(["cache.stores.tenant$tenant" => $store, 'cache.limiter' => "tenant$tenant"]);
        self::forget(RateLimiter::class);
    }

    public static function otherConnection(int $tenant): void
    {
        Cache::getStore()->setConnection("tenant$tenant");
    }

    public static function select(int $tenant): void
    {
        Redis::connection('cache')->select($tenant);
    }

    public static function newRedisManager(int $tenant): void
    {
        config(['database.redis.cache.database' => $tenant]);
        self::forget('redis', 'cache', 'cache.store', RateLimiter::class);
    }

    /** A Redis manager that exists keeps its old settings. */
    public static function purgedConnection(int $tenant): void
    {
        $manager = app('redis');
        config(['database.redis.options.prefix' => "tenant$tenant:"]);
        $manager->purge('cache');
    }

    public static function taggedLimiter(int $tenant): void
    {
        self::limitOn(Cache::tags("tenant$tenant"));
    }

    public static function storeOfItsOwn(int $tenant): void
    {
        self::limitOn(Cache::repository(new class (app('redis'), "tenant$tenant", 'cache') extends RedisStore {
        }));
    }

    /** As stancl/tenancy 4's filesystem bootstrapper. */
    public static function directory(int $tenant): void
    {
        app()->useStoragePath(base_path("storage/tenant$tenant"));
        // Laravel 10 has no setDirectory().
        (fn () => $this->directory = storage_path('cache'))->call(Cache::getStore());
    }

    /** As the database bootstrappers of both packages. */
    public static function sqlDatabase(int $tenant): void
    {
        touch($file = base_path("tenant$tenant.sqlite"));
        config(['database.connections.sqlite.database' => $file]);
        DB::purge();
        DB::statement('create table if not exists cache (key text primary key, value text, expiration integer)');
        self::forget('cache', 'cache.store', RateLimiter::class);
    }

    private static function limitOn(Repository $cache): void
    {
        app()->singleton(RateLimiter::class, fn () => new RateLimiter($cache));
        self::forget();
    }

    private static function forget(string ...$services): void
    {
        array_map(app()->forgetInstance(...), $services);
        Facade::clearResolvedInstances();
    }
}
