<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Cache\RateLimiter as StockLimiter;
use Illuminate\Container\Container;
use Illuminate\Contracts\Cache\Factory as Caches;
use Illuminate\Contracts\Config\Repository as Config;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Foundation\Console\AboutCommand;
use Illuminate\Routing\Middleware\ThrottleRequests as StockThrottle;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\ServiceProvider;
use RateLimiter\Http\RateLimitMiddleware;

/** Puts the facade and `throttle` on the extension, wherever the app has a store that the extension can use. */
final class RateLimiterServiceProvider extends ServiceProvider
{
    private const CONFIG = __DIR__ . '/config/ratelimiter.php';
    private const CONFIG_KEYS = ['dsn' => 0, 'options' => 0, 'isolate_tests' => 0, 'middleware' => 0];

    private ?Settings $settings = null;
    /** @var array{\RateLimiter, RateLimitMiddleware}|null */
    private ?array $lastMiddleware = null;

    public function register(): void
    {
        // Tenancy packages change the configuration and the storage path later.
        /** @var array{ratelimiter?: array<string, mixed>, ...} $all */
        $all = self::config($this->app)->all();
        $config = new \SensitiveParameterValue($all);
        $storage = $this->app->storagePath();
        $settings = fn (Application $app): Settings => $this->settings ??= Settings::read($app, $config, $storage);

        // A cached configuration is whole, and asking Laravel whether it has one takes longer than this.
        if (array_diff_key(self::CONFIG_KEYS, $all['ratelimiter'] ?? []) !== []) {
            $this->mergeConfigFrom(self::CONFIG, 'ratelimiter');
        }

        // Not singletons, since each tenant has its own.
        $this->app->bind(
            \RateLimiter::class,
            static fn (Application $app): \RateLimiter => self::store($app, $settings($app))->limiter(),
        );
        $this->app->bind(RateLimitMiddleware::class, $this->middleware(...));

        // A plain binding would be overwritten when the deferred cache provider loads.
        $this->app->extend(
            StockLimiter::class,
            static fn (StockLimiter $stock, Application $app): StockLimiter
                => CacheRateLimiter::inPlaceOf($stock, $settings($app)),
        );
        Facade::clearResolvedInstance(StockLimiter::class);

        // Routes keep naming Laravel's classes, so priority, route caches and withoutMiddleware() work as before.
        foreach ([StockThrottle::class, ThrottleRequestsWithRedis::class] as $stock) {
            $this->app->bindIf($stock, static function (Container $app) use ($stock): mixed {
                $limiter = CacheRateLimiter::inChargeOf($app);

                return $limiter === null
                    ? $app->build($stock)
                    : new ThrottleRequests($limiter, $stock !== StockThrottle::class);
            });
        }

        // Not in boot(), which Laravel would call by reflection in each request.
        if ($this->app->runningInConsole()) {
            $this->publishes([self::CONFIG => $this->app->configPath('ratelimiter.php')], 'ratelimiter-config');
            AboutCommand::add('Drivers', fn (): array => ['Rate limiter' => $this->describe()]);
        }
    }

    private function describe(): string
    {
        $store = CacheRateLimiter::inChargeOf($this->app)?->store();

        return $store?->describe() ?? 'Laravel (set RATELIMITER_DSN to use the extension)';
    }

    private static function store(Application $app, Settings $settings): Store
    {
        /** @var Caches $caches */
        $caches = $app->make('cache');

        return CacheRateLimiter::inChargeOf($app)?->store()
            ?? new Store($settings, $caches->store((string) self::config($app)->get('cache.limiter') ?: null));
    }

    private static function config(Application $app): Config
    {
        /** @var Config */
        return $app->make('config');
    }

    private function middleware(Application $app): RateLimitMiddleware
    {
        /** @var \RateLimiter $limiter */
        $limiter = $app->make(\RateLimiter::class);
        if ($this->lastMiddleware === null || $this->lastMiddleware[0] !== $limiter) {
            /** @var array<string, mixed> $arguments */
            $arguments = config('ratelimiter.middleware', []);
            $this->lastMiddleware = [$limiter, new RateLimitMiddleware($limiter, ...$arguments)];
        }

        return $this->lastMiddleware[1];
    }
}
