<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiter as StockLimiter;
use Illuminate\Cache\Repository;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use RateLimiter\ConfigurationException;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

/** Where the provider puts an app's counters. */
final class StoreTest extends LaravelTestCase
{
    private const PASSWORD = 'p@ss/wo?rd#1';

    private static function redis(): RedisServer
    {
        static $redis = new RedisServer(['user shop on >12345 ~shop_* +@all'], password: self::PASSWORD);
        $redis->call('FLUSHALL');

        return $redis;
    }

    public static function connections(): array
    {
        $login = ['password' => self::PASSWORD, 'database' => '3'];

        return [
            'host' => [fn ($redis) => ['url' => null, 'host' => '127.0.0.1', 'port' => "$redis->port"] + $login],
            'user' => [fn ($redis) => ['port' => $redis->port, 'username' => 'shop', 'password' => '12345'] + $login],
            'url' => [fn ($redis) => ['url' => "redis://shop:12345@127.0.0.1:$redis->port", 'port' => 1] + $login],
            'socket' => [fn ($redis) => ['host' => $redis->socket, 'port' => 0] + $login],
            "Predis's socket" => [fn ($redis) => ['scheme' => 'unix', 'path' => $redis->socket] + $login],
        ];
    }

    #[DataProvider('connections')]
    public function testCountersGoToTheAppsRedisUnderItsPrefix(\Closure $connection): void
    {
        $redis = self::redis();
        $this->boot([
            'cache' => ['default' => 'file', 'limiter' => 'redis'],
            'database' => ['redis' => ['cache' => $connection($redis)]],
            'ratelimiter' => ['options' => App::storeOptions()],
        ]);
        RateLimiter::hit('key');

        self::assertStringStartsWith('keys=1,', $redis->info('db3'));
        $redis->call('SELECT', 3);
        self::assertStringStartsWith('shop_database_shop_cache_rate_limit:', $redis->call('RANDOMKEY'));
        $redis->call('SELECT', 0);
    }

    public function testCountersGoToTheAppsCluster(): void
    {
        $prefix = bin2hex(random_bytes(4));
        $seed = RedisCluster::shared()->primaries[0];
        $this->boot([
            'cache' => ['default' => 'redis', 'prefix' => $prefix],
            'database' => ['redis' => [
                'options' => ['cluster' => 'redis', 'prefix' => '{shop}'],
                'clusters' => ['cache' => [['host' => '127.0.0.1', 'port' => $seed->port, 'database' => 1]]],
            ]],
            'ratelimiter' => ['options' => App::storeOptions()],
        ]);
        RateLimiter::hit('key');

        $direct = Stores::limiter('cluster', ['prefix' => "{shop}{$prefix}rate_limit:"]);
        self::assertSame(4, $direct->peek('key', '5/minute fixed unaligned as laravel')->remaining);
    }

    public static function prefixes(): array
    {
        return [
            "the app's" => ['', [], 'shop_database_shop_cache_rate_limit:'],
            "the DSN's" => ['?prefix=dsn:', [], 'dsn:'],
            "the option's" => ['?prefix=dsn:', ['prefix' => 'option:'], 'option:'],
        ];
    }

    #[DataProvider('prefixes')]
    public function testADsnWinsOverTheCacheStore(string $query, array $options, string $prefix): void
    {
        $redis = self::redis();
        $this->boot(['cache' => ['default' => 'database'], 'ratelimiter' => [
            'dsn' => "redis://127.0.0.1:$redis->port$query",
            'options' => $options + ['password' => self::PASSWORD] + App::storeOptions(),
        ]]);
        RateLimiter::hit('key');

        self::assertStringStartsWith($prefix, $redis->call('RANDOMKEY'));
        $store = (array) $this->app->make(StockLimiter::class)->store();
        $ours = array_filter($store, fn ($field) => !$field instanceof Repository);
        self::assertStringNotContainsString(self::PASSWORD, print_r($ours, true));
    }

    public static function otherStores(): array
    {
        return [
            'file' => [['cache' => ['default' => 'file']]],
            'database' => [['cache' => ['default' => 'database']]],
            'array' => [['cache' => ['default' => 'array']]],
            'cache.limiter' => [['cache' => ['default' => 'redis', 'limiter' => 'file']]],
            'an empty DSN' => [['cache' => ['default' => 'file'], 'ratelimiter' => ['dsn' => '']]],
        ];
    }

    #[DataProvider('otherStores')]
    public function testAnyOtherStoreStaysWithLaravel(array $config): void
    {
        $this->boot($config);

        self::assertSame(StockLimiter::class, RateLimiter::getFacadeRoot()::class);
        self::assertSame(ThrottleRequests::class, $this->app->make(ThrottleRequests::class)::class);
        $this->expectException(ConfigurationException::class);
        $this->expectExceptionMessage('Set RATELIMITER_DSN');
        $this->app->make(\RateLimiter::class);
    }

    public function testABadDsnFailsOnlyWhatIsLimited(): void
    {
        $this->boot(['ratelimiter' => ['dsn' => 'reddis://127.0.0.1']]);
        RateLimiter::for('api', fn () => '1/minute');
        $this->route('/open');
        $this->route('/page', 'throttle:api');

        self::assertSame([200], $this->statuses(1, '/open'));
        $this->expectException(ConfigurationException::class);
        $this->send('/page');
    }

    public function testTheTestingEnvironmentSharesItsStoreOutsideATestRunOrIfAsked(): void
    {
        $config = App::onRedis(RedisServer::shared()) + ['app' => ['env' => 'testing']];
        $config['ratelimiter']['isolate_tests'] = true;
        $worker = 'RateLimiter\Tests\Laravel\App::boot($path); return RateLimiter::hit("key");';
        self::assertSame(1, Script::run($worker, ['path' => App::create($config)]));

        $this->boot($config);
        self::assertSame(0, RateLimiter::attempts('key'));
        $config['ratelimiter']['isolate_tests'] = false;
        $this->boot($config);
        self::assertSame(1, RateLimiter::attempts('key'));
    }

    public function testThePublishedConfigReadsTheEnvironmentAndCanBeCached(): void
    {
        $path = App::create(['cache' => ['default' => 'file']]);
        $boot = 'RateLimiter\Tests\Laravel\App::boot(dirname(__DIR__))';
        file_put_contents("$path/bootstrap/app.php", "<?php return $boot;");
        $artisan = fn ($command) => Script::run(
            "\$app = require '$path/bootstrap/app.php'; Artisan::call(\$command); return Artisan::output();",
            ['command' => $command],
        );
        $about = fn () => json_decode($artisan('about --only=drivers --json'), true)['drivers']['rate_limiter'];
        self::assertStringStartsWith('Laravel', $about());

        file_put_contents("$path/.env", "RATELIMITER_DSN=shm://$path/limits");
        $artisan('vendor:publish --tag=ratelimiter-config');
        self::assertFileExists("$path/config/ratelimiter.php");
        $artisan('config:cache');
        unlink("$path/.env");

        self::assertSame('shm', $about());
        $hit = "require '$path/bootstrap/app.php'; return RateLimiter::hit('key');";
        self::assertSame([1, 2], [Script::run($hit), Script::run($hit)]);
    }
}
