<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Laravel\RateLimitAdapter;
use RateLimiter\Tests\Support\RedisServer;

/** User 1 of two tenants shares a counter with this package exactly where it does without. */
final class TenancyTest extends LaravelTestCase
{
    private const VISITS = [1, 2, 1, 2];
    private const APART = ['200 1', '200 1', '429 2', '429 2'];
    private const TOGETHER = ['200 1', '429 2', '429 3', '429 4'];

    /** The last is the answer where the limiter was made before the first switch, if that differs. */
    public static function switches(): array
    {
        $predis = ['database' => ['redis' => ['client' => 'predis']]];

        return [
            "the client's prefix" => ['clientPrefix', [], self::APART],
            "Predis's prefix" => ['clientPrefix', $predis, self::APART],
            "another connection's prefix" => ['defaultClientPrefix', [], self::TOGETHER],
            "the store's prefix" => ['storePrefix', [], self::APART],
            'the configured prefix' => ['configuredPrefix', [], self::APART, self::TOGETHER],
            'that, and a new limiter' => ['configuredPrefixAndNewLimiter', [], self::APART],
            'another store' => ['otherStore', [], self::APART],
            'another connection' => ['otherConnection', [], self::APART],
            'SELECT' => ['select', [], self::APART],
            'a new Redis manager' => ['newRedisManager', [], self::APART],
            'a purged connection' => ['purgedConnection', [], self::TOGETHER],
            'tags' => ['taggedLimiter', [], self::APART],
            'a subclass of the store' => ['storeOfItsOwn', [], self::APART],
            "a file cache's folder" => ['directory', ['cache' => ['default' => 'file']], self::APART],
            'an SQL database' => ['sqlDatabase', ['cache' => ['default' => 'database']], self::APART],
        ];
    }

    #[DataProvider('switches')]
    public function testCountersAreSharedAsWithoutThePackage(
        string $switch,
        array $config,
        array $expected,
        ?array $expectedInAWorker = null,
    ): void {
        if ($switch === 'select' && !extension_loaded('redis')) {
            self::markTestSkipped('Only phpredis knows its database.');
        }
        foreach (self::installs() as $install => $ours) {
            foreach ([false, true] as $isWorker) {
                $path = App::create(self::config($config + ['ratelimiter' => $ours ?? []]), $ours !== null);
                $answers = $this->visit($path, $isWorker, $switch, 'throttle:1,1');

                self::assertSame($isWorker ? $expectedInAWorker ?? $expected : $expected, $answers, $install);
                self::assertFileDoesNotExist("$path/storage/logs/laravel.log", $install);
            }
        }
    }

    #[TestWith(['defaultClientPrefix', [200, 200, 429, 429]])]
    #[TestWith(['clientPrefix', [200, 429, 429, 429]])]
    #[TestWith(['storePrefix', [200, 429, 429, 429]])]
    public function testThrottleWithRedisFollowsTheDefaultConnection(string $switch, array $expected): void
    {
        foreach (self::installs() as $install => $ours) {
            $path = App::create(self::config(['ratelimiter' => $ours ?? []]), $ours !== null);
            $answers = $this->visit($path, true, $switch, ThrottleRequestsWithRedis::class . ':1,1');

            self::assertSame($expected, array_map(intval(...), $answers), $install);
        }
    }

    public function testTheAdapterAndTheExtensionFollowTheTenant(): void
    {
        $this->boot(self::config(['ratelimiter' => ['middleware' => ['rules' => '1/minute']]]));
        $this->route('/adapter', RateLimitAdapter::class);
        Route::get('/own', fn (\RateLimiter $limiter) => abort_unless($limiter->consume(1, '1/hour')->allowed, 429));

        foreach (['/adapter', '/own'] as $route) {
            self::assertSame([200, 200, 429, 429], array_map(function ($tenant) use ($route) {
                Tenancy::clientPrefix($tenant);

                return $this->send($route, ['HTTP_X_USER' => '1'])->getStatusCode();
            }, self::VISITS));
        }
    }

    public function testAnAppsTestsKeepEachTenantsCounters(): void
    {
        $path = App::create(self::config(['app' => ['env' => 'testing']]));

        self::assertSame(self::APART, $this->visit($path, true, 'configuredPrefixAndNewLimiter', 'throttle:1,1'));
    }

    public function testATenantsKeysStartWithItsPrefix(): void
    {
        $this->boot(self::config(['cache' => ['prefix' => 'cache_']]));
        Tenancy::clientPrefix(7);
        RateLimiter::hit('key');

        self::assertStringStartsWith('tenant7:cache_rate_limit:', self::redis()->call('RANDOMKEY'));
    }

    #[TestWith(['redis'])]
    #[TestWith(['file'])]
    #[TestWith(['database'])]
    public function testWithoutATenantADsnsKeysHaveNoSuffix(string $store): void
    {
        $dsn = 'redis://127.0.0.1:' . self::redis()->port;
        $cache = ['default' => $store, 'prefix' => 'cache_'];
        $this->boot(self::config(['cache' => $cache, 'ratelimiter' => compact('dsn')]));
        $this->app['redis']->connection('cache')->ping();
        RateLimiter::hit('key');

        self::assertStringStartsWith('shop_database_cache_rate_limit:{', self::redis()->call('RANDOMKEY'));
    }

    public static function connections(): array
    {
        return [
            'no prefix' => [fn () => ['prefix' => '']],
            'no prefix in the options' => [fn () => ['options' => ['prefix' => '']]],
            'a prefix of its own' => [fn () => ['prefix' => 'own:', 'options' => ['prefix' => 'other:']]],
            'a URL' => [fn ($redis) => ['url' => "redis://127.0.0.1:$redis->port/2?prefix=url:"]],
            'a socket' => [fn ($redis) => extension_loaded('redis')
                ? ['host' => $redis->socket, 'port' => -1]
                : ['scheme' => 'unix', 'path' => $redis->socket]],
        ];
    }

    #[DataProvider('connections')]
    public function testOpeningTheAppsConnectionIsNoSwitch(\Closure $connection): void
    {
        foreach (array_filter(self::installs(), is_array(...)) as $install => $ours) {
            $redis = ['cache' => $connection(self::redis())];
            $this->boot(self::config(['ratelimiter' => $ours, 'database' => ['redis' => $redis]]));
            RateLimiter::hit('key');
            cache('anything');

            self::assertSame(2, RateLimiter::hit('key'), $install);
        }
    }

    private static function installs(): array
    {
        return [
            'without the package' => null,
            'with it' => [],
            'with a prefix' => ['options' => ['prefix' => 'limits:']],
            'with a DSN' => ['dsn' => 'shm://limits'],
            'with a prefix in the DSN' => ['dsn' => 'shm://limits?prefix=limits:'],
        ];
    }

    private static function redis(): RedisServer
    {
        static $redis = new RedisServer();

        return $redis;
    }

    private static function config(array $changes): array
    {
        self::redis()->call('FLUSHALL');
        $config = App::onRedis(self::redis());
        foreach (['default' => 0, 'tenant1' => 1, 'tenant2' => 2] as $name => $database) {
            $config['database']['redis'][$name] = compact('database') + $config['database']['redis']['cache'];
        }

        return array_replace_recursive($config, $changes);
    }

    /** Each visit's status and the facade's count. A worker boots once, and FPM for each visit. */
    private function visit(string $path, bool $isWorker, string $switch, string $middleware): array
    {
        $answers = [];
        foreach (self::VISITS as $tenant) {
            if (!$isWorker || $answers === []) {
                $this->app = App::boot($path);
                $this->route('/page', $middleware);
                $isWorker && RateLimiter::for('api', fn () => null);
            }
            Tenancy::$switch($tenant);
            $answers[] = $this->send('/page', ['HTTP_X_USER' => '1'])->getStatusCode() . ' ' . RateLimiter::hit('key');
        }

        return $answers;
    }
}
