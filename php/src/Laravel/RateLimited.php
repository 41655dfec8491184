<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Cache\RateLimiting\Unlimited;
use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job;
use Illuminate\Queue\Middleware\RateLimited as StockRateLimited;
use Illuminate\Queue\Middleware\RateLimitedWithRedis as StockWithRedis;
use RateLimiter\Decision;

/** Laravel's job middleware, decided in one atomic call. Without a store for the extension it is Laravel's. */
class RateLimited extends StockRateLimited
{
    /** What Laravel adds to the wait of a released job. */
    private const MARGIN = 3;
    /** The wait under a limit that never has room. */
    private const PAUSED = 60;

    protected ?string $connectionName = null;

    /** @param ?string $connection a Redis connection to count on, in place of the cache's */
    public function __construct(\UnitEnum|string $limiterName, ?string $connection = null)
    {
        parent::__construct(CacheRateLimiter::nameOf($limiterName));
        $this->connectionName = $connection;
    }

    public function connection(string $name): static
    {
        $this->connectionName = $name;

        return $this;
    }

    /** @param callable(mixed): mixed $next */
    public function handle(mixed $job, mixed $next): mixed
    {
        $limiter = CacheRateLimiter::inChargeOf(Container::getInstance());
        $definition = $limiter?->definition($this->limiterName);
        if ($limiter === null || $definition === null) {
            return $this->asLaravel($job, $next);
        }

        /** @var object|array<array-key, mixed>|string|null $limits */
        $limits = $definition($job);
        $counters = $limits instanceof Unlimited
            ? []
            : $limiter->keyed(Counter::listOf($limits), fn (?string $key): string => md5("$this->limiterName$key"));
        if ($counters === []) {
            return $next($job);
        }
        $decision = count($counters) > Counter::MOST_IN_A_CALL ? null : $limiter->store($this->connectionName)->ask(
            static fn (\RateLimiter $limiter): Decision => $limiter->consumeAll(Counter::limits($counters)),
        );
        if ($decision === null) {
            return $this->asLaravel($job, $next);
        }
        if ($decision->allowed) {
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

    /** @return array<array-key, mixed> */
    public function __sleep(): array
    {
        return [...parent::__sleep(), 'connectionName'];
    }

    /** @param callable(mixed): mixed $next */
    private function asLaravel(mixed $job, mixed $next): mixed
    {
        if ($this->connectionName === null) {
            return parent::handle($job, $next);
        }
        // @mago-expect analysis:too-many-arguments Laravel 10 has only the default connection.
        $stock = new StockWithRedis($this->limiterName, $this->connectionName);
        $stock->shouldRelease = $this->shouldRelease;
        // @mago-expect analysis:non-existent-property(2) Laravel 10 lacks it.
        if (isset($this->releaseAfter)) {
            $stock->releaseAfter = $this->releaseAfter;
        }

        return $stock->handle($job, $next);
    }
}
