<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use Illuminate\Cache\RateLimiter as StockLimiter;
use Illuminate\Contracts\Container\Container;
use RateLimiter\Decision;
use RateLimiter\StoreException;

/** What stands behind the `RateLimiter` facade. Not final, so that tests can mock the facade. */
class CacheRateLimiter extends StockLimiter
{
    /** Reading a counter needs no period, and any gives the same answer. */
    private const ANY_PERIOD = 60;
    private const LONGEST_PLAIN_KEY = 1024;

    /** @internal */
    public function __construct(StockLimiter $stock, private readonly Store $store)
    {
        parent::__construct($stock->cache);
        $this->limiters = $stock->limiters;
    }

    /**
     * The app's limiter, unless that is Laravel's own, the app's own or a mock.
     *
     * @internal
     */
    public static function inChargeOf(Container $app): ?self
    {
        /** @var object $limiter */
        $limiter = $app->make(StockLimiter::class);

        return $limiter instanceof self && $limiter::class === self::class ? $limiter : null;
    }

    /**
     * Charges first, so that parallel attempts cannot overshoot. One that throws does not count.
     *
     * @param \DateTimeInterface|\DateInterval|int $decaySeconds
     */
    public function attempt(mixed $key, mixed $maxAttempts, Closure $callback, mixed $decaySeconds = 60): mixed
    {
        $window = Counter::window((int) $maxAttempts, $this->secondsUntil($decaySeconds));
        $decision = $this->store->limiter()->consume($this->storedKey($key), $window);
        try {
            return $decision->allowed ? $callback() ?? true : false;
        } catch (\Throwable $error) {
            $decision->refund();

            throw $error;
        }
    }

    public function tooManyAttempts(mixed $key, mixed $maxAttempts): bool
    {
        return !$this->peek($key, (int) $maxAttempts)->allowed;
    }

    /** @param \DateTimeInterface|\DateInterval|int $decaySeconds */
    public function hit(mixed $key, mixed $decaySeconds = 60): int
    {
        return $this->increment($key, $decaySeconds);
    }

    /** @param \DateTimeInterface|\DateInterval|int $decaySeconds */
    public function increment(mixed $key, mixed $decaySeconds = 60, mixed $amount = 1): int
    {
        $window = Counter::window(Counter::UNLIMITED, $this->secondsUntil($decaySeconds));

        return Counter::UNLIMITED
            - $this->store->limiter()->adjust($this->storedKey($key), $window, (int) $amount)->remaining;
    }

    public function attempts(mixed $key): int
    {
        return Counter::UNLIMITED - $this->peek($key, Counter::UNLIMITED)->remaining;
    }

    public function availableIn(mixed $key): int
    {
        return $this->peek($key, Counter::UNLIMITED)->reset;
    }

    /** An outage is reported and gives false, since it must not fail the login that clears its attempts. */
    public function resetAttempts(mixed $key): bool
    {
        try {
            $this->store->limiter()->reset($this->storedKey($key), Counter::window(1, self::ANY_PERIOD));

            return true;
        } catch (StoreException $outage) {
            report($outage);

            return false;
        }
    }

    public function clear(mixed $key): void
    {
        $this->resetAttempts($key);
    }

    /**
     * The callback given to `for()`, without the wrapper of Laravel 11, which takes every limit for its own.
     *
     * @internal
     */
    public function definition(string $name): ?Closure
    {
        /** @var ?Closure */
        return $this->limiters[$name] ?? null;
    }

    /** @internal */
    public function extension(): \RateLimiter
    {
        return $this->store->limiter();
    }

    /**
     * @internal
     * @param list<Counter> $counters
     * @param Closure(?string): string $keyOf gives Laravel's key for a counter's own
     * @return array<array-key, Counter> by stored key, each with one of its own
     */
    public function keyed(array $counters, Closure $keyOf): array
    {
        $keyed = [];
        foreach ($counters as $position => $counter) {
            $key = $this->storedKey($keyOf($counter->key));
            $keyed[isset($keyed[$key]) ? "$key:$position" : $key] = $counter;
        }

        return $keyed;
    }

    /**
     * Laravel folds accented letters in a key, and takes one of any length.
     *
     * @internal
     */
    public function storedKey(mixed $key): string
    {
        $key = (string) $key;
        if (!ctype_alnum($key)) {
            $key = $this->cleanRateLimiterKey($key);
        }

        return $key === '' || strlen($key) > self::LONGEST_PLAIN_KEY ? hash('sha256', $key) : $key;
    }

    private function peek(mixed $key, int $maxAttempts): Decision
    {
        return $this->store->limiter()->peek($this->storedKey($key), Counter::window($maxAttempts, self::ANY_PERIOD));
    }
}
