<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use Illuminate\Cache\RedisStore;
use Illuminate\Cache\Repository;
use Illuminate\Contracts\Cache\Repository as Cache;
use RateLimiter\ConfigurationException;

/**
 * The extension in place of one Laravel cache. Tenancy packages change a cache's prefix, connection or database
 * while the app runs, so each use first looks where the cache would count now.
 *
 * @internal
 */
final class Store
{
    /** Where the cache was when the next two were made. */
    private ?Place $place = null;
    private \RateLimiter|ConfigurationException|null $limiter = null;
    /** Null under the app's own DSN, whose mistakes are thrown. */
    private ?Handover $handover = null;

    /** @param ?string $connection the Redis connection that the cache was made for, if it is not `cache.limiter` */
    public function __construct(
        private readonly Settings $settings,
        private readonly Cache $cache,
        private readonly ?string $connection = null,
    ) {
    }

    /** A subclass, such as a tagged cache, may make its keys in a way of its own. */
    public static function canAdopt(Cache $cache): bool
    {
        return $cache::class === Repository::class && $cache->getStore()::class === RedisStore::class;
    }

    /** For the middleware that counts on a Redis connection without going through a cache. */
    public function onConnection(Cache $cache, string $connection): self
    {
        return new self($this->settings, $cache, $connection);
    }

    /** For callers that Laravel's limiter cannot stand in for. */
    public function limiter(): \RateLimiter
    {
        $limiter = $this->follow();

        return $limiter instanceof \RateLimiter ? $limiter : throw $limiter;
    }

    /** Null where Laravel's limiter must answer. Pass its mistakes to `handOver()`. */
    public function limiterInCharge(): ?\RateLimiter
    {
        $limiter = $this->follow();
        if ($this->handover?->isInForce($limiter)) {
            return null;
        }

        return $limiter instanceof \RateLimiter ? $limiter : $this->handOver($limiter);
    }

    /**
     * @template T
     * @param Closure(\RateLimiter): T $question
     * @return T|null null where Laravel's limiter must answer
     */
    public function ask(Closure $question): mixed
    {
        $limiter = $this->limiterInCharge();
        try {
            return $limiter === null ? null : $question($limiter);
        } catch (ConfigurationException $reason) {
            return $this->handOver($reason);
        }
    }

    public function handOver(ConfigurationException $reason): null
    {
        ($this->handover ?? throw $reason)->begin($reason->getMessage());

        return null;
    }

    /** The DSN's scheme, which holds no secret, or why Laravel's limiter answers. */
    public function describe(): string
    {
        $limiter = $this->follow();
        if ($this->handover !== null && $limiter instanceof ConfigurationException) {
            return "Laravel ({$limiter->getMessage()})";
        }
        if ($this->handover?->isInForce($limiter)) {
            return "Laravel (the app's log says why)";
        }
        $dsn = $this->settings->dsn() ?: $this->adoptable(new Place($this->cache))->dsn();

        return (string) strstr($dsn, '://', true);
    }

    private function follow(): \RateLimiter|ConfigurationException
    {
        $place = new Place($this->cache);
        if ($this->limiter !== null && $this->place !== null && $place->is($this->place)) {
            return $this->limiter;
        }
        $this->place = $place;
        try {
            return $this->limiter = $this->settings->dsn() === '' ? $this->adopt($place) : $this->open($place);
        } catch (ConfigurationException $mistake) {
            return $this->limiter = $mistake;
        }
    }

    private function adopt(Place $place): \RateLimiter
    {
        $connection = $this->adoptable($place);
        $this->handover = new Handover($this->settings->storagePath, $connection->identity());
        $chosen = $this->settings->prefix();
        $prefix = $chosen === null
            ? "{$connection->prefix()}{$place->prefix()}rate_limit:"
            : $chosen . $this->tenant()->suffix($place);

        return $this->settings->limiter($connection->dsn(), $prefix, $connection->options());
    }

    private function adoptable(Place $place): RedisConnection
    {
        return (self::canAdopt($this->cache) ? $place->connection() : null) ?? throw new ConfigurationException(
            "Set RATELIMITER_DSN, such as redis://127.0.0.1 or shm://myapp: the app's cache store is not a Redis "
            . 'that the extension can use',
        );
    }

    private function open(Place $place): \RateLimiter
    {
        $tenant = $this->tenant();
        $prefix = $this->settings->prefix() ?? "{$tenant->sharedPrefix()}rate_limit:";

        return $this->settings->limiter($this->settings->dsn(), $prefix . $tenant->suffix($place));
    }

    private function tenant(): Tenant
    {
        return new Tenant($this->settings, $this->connection);
    }
}
