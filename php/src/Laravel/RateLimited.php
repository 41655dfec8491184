<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Cache\RateLimiting\Unlimited;
use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job;
use Illuminate\Queue\Middleware\RateLimited as StockRateLimited;

/** Laravel's job middleware, decided in one atomic call. Without a store for the extension it is Laravel's. */
class RateLimited extends StockRateLimited
{
    /** What Laravel adds to the wait of a released job. */
    private const MARGIN = 3;
    /** The wait under a limit that never has room. */
    private const PAUSED = 60;

    /** @param callable(mixed): mixed $next */
    public function handle(mixed $job, mixed $next): mixed
    {
        $limiter = CacheRateLimiter::inChargeOf(Container::getInstance());
        $definition = $limiter?->definition($this->limiterName);
        if ($limiter === null || $definition === null) {
            return parent::handle($job, $next);
        }

        /** @var object|array<array-key, mixed>|string|null $limits */
        $limits = $definition($job);
        $counters = $limits instanceof Unlimited
            ? []
            : $limiter->keyed(Counter::listOf($limits), fn (?string $key): string => md5("$this->limiterName$key"));
        $decision = $counters === [] ? null : $limiter->extension()->consumeAll(Counter::limits($counters));
        if ($decision === null || $decision->allowed) {
            return $next($job);
        }
        if (!$this->shouldRelease) {
            return false;
        }

        /** @var ?int $chosen which Laravel 10 lacks */
        $chosen = get_object_vars($this)['releaseAfter'] ?? null;

        /** @var Job $job or any job with `release()` */
        return $job->release($chosen ?: ($decision->retryAfter ?? self::PAUSED) + self::MARGIN);
    }
}
