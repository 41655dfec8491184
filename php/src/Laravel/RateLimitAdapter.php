<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use Illuminate\Contracts\Container\Container;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests as StockThrottle;
use RateLimiter\Http\RateLimitMiddleware;
use Symfony\Component\HttpFoundation\Response;

/**
 * Runs the PSR-15 middleware as a Laravel middleware. A parameter names another instance in the container.
 *
 * It extends `throttle` only to share its priority: after authentication, and before route bindings are loaded.
 */
final class RateLimitAdapter extends StockThrottle
{
    public function __construct(private readonly Container $app)
    {
    }

    /**
     * @param Request $request
     * @param int|string $maxAttempts the first parameter, under the name that `throttle` gives it
     */
    public function handle(
        mixed $request,
        Closure $next,
        mixed $maxAttempts = RateLimitMiddleware::class,
        mixed $decayMinutes = null,
        mixed $prefix = null,
    ): Response {
        /** @var RateLimitMiddleware $middleware */
        $middleware = $this->app->make((string) $maxAttempts);

        /** @var Closure(Request): Response $next */
        return (new PsrExchange($request, $next))->through($middleware);
    }
}
