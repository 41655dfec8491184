<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Cache\RateLimiter as StockLimiter;
use Illuminate\Container\Container;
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

    public function register(): void
    {
        $this->mergeConfigFrom(self::CONFIG, 'ratelimiter');

        $this->app->singleton(Store::class, Store::choose(...));
        $this->app->singleton(\RateLimiter::class, self::limiter(...));
        $this->app->singleton(RateLimitMiddleware::class, self::middleware(...));

        // A plain binding would be overwritten when the deferred cache provider loads.
        $this->app->extend(StockLimiter::class, self::replaceLimiter(...));
        Facade::clearResolvedInstance(StockLimiter::class);

        // Routes keep naming Laravel's classes, so priority, route caches and withoutMiddleware() work as before.
        foreach ([StockThrottle::class, ThrottleRequestsWithRedis::class] as $stock) {
            $this->app->bind($stock, static function (Container $app) use ($stock): mixed {
                $limiter = CacheRateLimiter::inChargeOf($app);

                return $limiter === null ? $app->build($stock) : new ThrottleRequests($limiter);
            });
        }
    }

    public function boot(): void
    {
        if ($this->app->runningInConsole()) {
            $this->publishes([self::CONFIG => $this->app->configPath('ratelimiter.php')], 'ratelimiter-config');
            AboutCommand::add('Drivers', fn (): array => ['Rate limiter' => $this->describe()]);
        }
    }

    private function describe(): string
    {
        return CacheRateLimiter::inChargeOf($this->app) === null
            ? 'Laravel (set RATELIMITER_DSN to use the extension)'
            : Store::of($this->app)->scheme();
    }

    /** An app's own subclass of the limiter is left alone, since it has behaviour that ours lacks. */
    private static function replaceLimiter(StockLimiter $stock, Application $app): StockLimiter
    {
        $store = Store::of($app);

        return $stock::class === StockLimiter::class && $store->exists()
            ? new CacheRateLimiter($stock, $store)
            : $stock;
    }

    private static function limiter(Application $app): \RateLimiter
    {
        return Store::of($app)->limiter();
    }

    private static function middleware(Application $app): RateLimitMiddleware
    {
        /** @var array<string, mixed> $arguments */
        $arguments = config('ratelimiter.middleware', []);

        return new RateLimitMiddleware(self::limiter($app), ...$arguments);
    }
}
