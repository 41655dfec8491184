<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Contracts;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Console;
use Illuminate\Foundation\Exceptions\Handler;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\ServiceProvider;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\TempDir;

/** A real Laravel project in a folder of its own. index.php serves the one in the variable APP_PATH. */
final class App
{
    public const FRONT_CONTROLLER = __DIR__ . '/index.php';

    /**
     * @param array $config by file, laid over the defaults
     * @param bool $installed whether Composer lists this package, so that Laravel discovers it
     * @return string the project's folder
     */
    public static function create(array $config = [], bool $installed = true): string
    {
        $path = TempDir::create();
        $storage = ['storage/logs', 'storage/framework/cache'];
        foreach (['app', 'config', 'bootstrap/cache', 'vendor/composer', ...$storage] as $folder) {
            mkdir("$path/$folder", recursive: true);
        }
        $package = json_decode(file_get_contents(__DIR__ . '/../../../composer.json'));
        file_put_contents("$path/vendor/composer/installed.json", json_encode($installed ? [$package] : []));
        file_put_contents("$path/composer.json", '{"autoload": {"psr-4": {"App\\\\": "app/"}}}');
        foreach (array_replace_recursive(self::defaults($path), $config) as $name => $values) {
            file_put_contents("$path/config/$name.php", '<?php return ' . var_export($values, true) . ';');
        }

        return $path;
    }

    /** The settings of an app that caches on that server, under a prefix of its own. */
    public static function onRedis(RedisServer $redis, array $options = []): array
    {
        return [
            'cache' => ['default' => 'redis', 'prefix' => bin2hex(random_bytes(4))],
            'database' => ['redis' => ['cache' => ['host' => '127.0.0.1', 'port' => $redis->port]]],
            'ratelimiter' => ['options' => $options + self::storeOptions()],
        ];
    }

    /** Keeps shared memory in the run's folder, and a busy machine from looking like an outage. */
    public static function storeOptions(): array
    {
        return ['shm_dir' => TempDir::create(), 'size' => '2M', 'timeout' => 10, 'connect_timeout' => 10];
    }

    public static function boot(string $path): Application
    {
        $app = new Application($path);
        $app->singleton(Contracts\Http\Kernel::class, Kernel::class);
        $app->singleton(Contracts\Console\Kernel::class, Console\Kernel::class);
        $app->singleton(Contracts\Debug\ExceptionHandler::class, Handler::class);
        $app->instance('request', Request::create('/'));
        $app->make(Contracts\Http\Kernel::class)->bootstrap();

        return $app;
    }

    private static function defaults(string $path): array
    {
        return [
            'app' => [
                'name' => 'Shop',
                'env' => 'production',
                'key' => str_repeat('k', 32),
                'timezone' => 'UTC',
                'locale' => 'en',
                'providers' => ServiceProvider::defaultProviders()->toArray(),
                'aliases' => Facade::defaultAliases()->all(),
            ],
            'auth' => ['defaults' => ['guard' => 'header'], 'guards' => ['header' => ['driver' => 'header']]],
            'cache' => [
                'default' => 'array',
                'prefix' => 'shop_cache_',
                'stores' => [
                    'array' => ['driver' => 'array'],
                    'file' => ['driver' => 'file', 'path' => "$path/storage/cache"],
                    'database' => ['driver' => 'database', 'table' => 'cache'],
                    'redis' => ['driver' => 'redis', 'connection' => 'cache'],
                ],
            ],
            'database' => [
                'default' => 'sqlite',
                'connections' => ['sqlite' => ['driver' => 'sqlite', 'database' => ':memory:']],
                'redis' => [
                    'client' => extension_loaded('redis') ? 'phpredis' : 'predis',
                    'options' => ['prefix' => 'shop_database_'],
                ],
            ],
            'logging' => [
                'default' => 'file',
                'channels' => ['file' => ['driver' => 'single', 'path' => "$path/storage/logs/laravel.log"]],
            ],
            'queue' => ['default' => 'sync', 'connections' => ['sync' => ['driver' => 'sync']]],
            'session' => ['driver' => 'array', 'path' => '/', 'domain' => null, 'secure' => false],
            'view' => ['paths' => [], 'compiled' => "$path/storage"],
        ];
    }
}
