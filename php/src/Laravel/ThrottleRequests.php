<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use Illuminate\Cache\RateLimiting\Unlimited;
use Illuminate\Contracts\Redis\Factory as Redis;
use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Exceptions\ThrottleRequestsException;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests as StockThrottle;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use RateLimiter\ConfigurationException;
use RateLimiter\Decision;
use RateLimiter\Internal\Admission;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpKernel\Exception\ServiceUnavailableHttpException;

/**
 * `throttle`, with Laravel's keys and headers, decided in one atomic call.
 *
 * @internal The provider binds it to Laravel's class.
 */
final class ThrottleRequests extends StockThrottle
{
    /** How long a request may wait for its turn in a queue limit, so that one client cannot park every worker. */
    private const MAX_WAIT = 1.0;

    /** @param bool $withRedis whether it replaces the middleware that counts on the default Redis connection */
    public function __construct(private readonly CacheRateLimiter $counts, private readonly bool $withRedis = false)
    {
        parent::__construct($counts);
    }

    /** The key of the request's user, or else of its address. */
    public function signature(Request $request): string
    {
        // With `shouldHashKeys(false)`, it may be a number.
        return "{$this->resolveRequestSignature($request)}";
    }

    /**
     * @param Request $request
     * @param int|string $maxAttempts
     * @param float|int $decayMinutes
     * @param string $prefix
     */
    public function handle(
        mixed $request,
        Closure $next,
        mixed $maxAttempts = 60,
        mixed $decayMinutes = 1,
        mixed $prefix = '',
    ): mixed {
        /** @var Closure(Request): Response $next */
        $name = (string) $maxAttempts;
        $definition = \func_num_args() === 3 ? $this->counts->definition($name) : null;
        if ($definition === null) {
            $key = $this->counts->storedKey($prefix . $this->resolveRequestSignature($request));
            $max = ctype_digit($name) ? (int) $name : $this->resolveMaxAttempts($request, $name);
            $counter = Counter::attempts($max, (int) (60 * $decayMinutes));

            return $this->throttle($request, $next, [$key => $counter]) ?? $this->asLaravel(func_get_args());
        }

        /** @var object|array<array-key, mixed>|string|null $limits */
        $limits = $definition($request);
        if ($limits instanceof Response) {
            return $limits;
        }
        $keyOf = function (?string $key) use ($name, $request): string {
            $key ??= $this->resolveRequestSignature($request);

            // @mago-expect analysis:redundant-null-coalesce(2) Early releases of Laravel 10 lack the switch.
            return (self::$shouldHashKeys ?? true) ? md5($name . $key) : "$name:$key";
        };
        $counters = $limits instanceof Unlimited ? [] : $this->counts->keyed(Counter::listOf($limits), $keyOf);

        return $counters === []
            ? $next($request)
            : $this->throttle($request, $next, $counters) ?? $this->asLaravel(func_get_args());
    }

    /**
     * @param array<array-key, mixed> $arguments those of `handle()`
     * @return Response
     */
    private function asLaravel(array $arguments): mixed
    {
        /** @var Redis $redis */
        $redis = app('redis');
        $stock = $this->withRedis
            ? new ThrottleRequestsWithRedis($this->counts, $redis)
            : new StockThrottle($this->counts);

        // @mago-expect analysis:too-few-arguments(2)
        return $stock->handle(...$arguments);
    }

    /**
     * @param Closure(Request): Response $next
     * @param array<array-key, Counter> $counters by stored key
     * @return ?Response null, with nothing charged or run, where Laravel's own middleware must decide
     */
    private function throttle(Request $request, Closure $next, array $counters): ?Response
    {
        if (\count($counters) > Counter::MOST_IN_A_CALL) {
            return null;
        }
        $store = $this->counts->store($this->withRedis ? 'default' : null);
        $admission = Admission::ofLimits(Counter::limits($counters), self::MAX_WAIT);
        $limiter = $store->limiterInCharge();
        try {
            $decision = $limiter === null ? null : $admission->admit($limiter, null, null, []);
        } catch (ConfigurationException $reason) {
            return $store->handOver($reason);
        }
        if ($limiter === null || $decision === null) {
            return null;
        }
        $parts = \count($counters) === 1 ? [(string) key($counters) => $decision] : $decision->byKey();
        if (!$decision->allowed) {
            throw $this->denial($request, $decision, $parts, $counters);
        }

        $response = $next($request);

        $refunds = [];
        foreach ($counters as $key => $counter) {
            $refunds[] = $isRefunded = $counter->after !== null && !($counter->after)($response);
            $part = $parts[$key];
            $limit = $counter->maxAttempts ?? $part->limit;
            $remaining = $limit - max(0, $part->limit - $part->remaining - (int) $isRefunded);
            // As in Laravel, the limit with the least room shows.
            if ($remaining < (int) ($response->headers->get('X-RateLimit-Remaining') ?? PHP_INT_MAX)) {
                $response->headers->set('X-RateLimit-Limit', (string) $limit);
                $response->headers->set('X-RateLimit-Remaining', (string) $remaining);
            }
        }
        if (\in_array(true, $refunds, true)) {
            $store->ask(static fn (): mixed => $admission->finish($limiter, $decision, null, $refunds));
        }

        return $response;
    }

    /**
     * The first limit without room answers, as in Laravel.
     *
     * @param array<array-key, Decision> $parts
     * @param array<array-key, Counter> $counters
     */
    private function denial(Request $request, Decision $decision, array $parts, array $counters): \Throwable
    {
        if ($decision->violated() === []) {
            return new ServiceUnavailableHttpException($decision->retryAfter, 'The rate limiter is unavailable.');
        }
        $key = (string) array_key_first(array_filter($parts, static fn (Decision $part): bool => !$part->allowed));
        [$part, $counter] = [$parts[$key], $counters[$key]];
        $headers = $this->getHeaders($counter->maxAttempts ?? $part->limit, 0, $counter->retryAfter($part));
        if ($counter->response === null) {
            return new ThrottleRequestsException('Too Many Attempts.', null, $headers);
        }
        /** @var Response $response */
        $response = ($counter->response)($request, $headers);

        return new HttpResponseException($response);
    }
}
