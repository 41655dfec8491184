<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use Illuminate\Cache\RateLimiter as StockLimiter;
use Illuminate\Cache\RedisStore;
use Illuminate\Cache\Repository;
use Illuminate\Contracts\Cache\Repository as Cache;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Redis\Factory as Redis;
use Illuminate\Http\Request;
use RateLimiter\Decision;
use RateLimiter\StoreException;

/**
 * What stands behind the `RateLimiter` facade. Each method is Laravel's own while the store gives no answer.
 * Not final, so that tests can mock the facade.
 */
class CacheRateLimiter extends StockLimiter
{
    /** Reading a counter needs no period, and any gives the same answer. */
    private const ANY_PERIOD = 60;
    private const LONGEST_PLAIN_KEY = 1024;

    private ?StandIns $standIns = null;
    /** @var array<string, array{Redis, Store}> */
    private array $onConnections = [];

    private function __construct(Cache $cache, private readonly Store $store)
    {
        parent::__construct($cache);
    }

    /**
     * An app's own subclass is left alone, since it has behaviour that ours lacks.
     *
     * @internal
     */
    public static function inPlaceOf(StockLimiter $stock, Settings $settings): StockLimiter
    {
        if ($stock::class !== StockLimiter::class || $settings->dsn() === '' && !Store::canAdopt($stock->cache)) {
            return $stock;
        }
        if ($settings->dsn() === '' && !\extension_loaded('ratelimiter')) {
            (new Handover($settings->storagePath, 'none'))->begin('This PHP has not loaded the extension');

            return $stock;
        }
        $ours = new self($stock->cache, new Store($settings, $stock->cache));
        $ours->limiters = $stock->limiters;

        return $ours;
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
        $seconds = $this->secondsUntil($decaySeconds);
        $counter = $this->counter($key, (int) $maxAttempts, $seconds);
        $decision = $this->store->ask(static fn (\RateLimiter $limiter): Decision => $limiter->consume(...$counter));
        if ($decision === null) {
            return parent::attempt((string) $key, (int) $maxAttempts, $callback, $seconds);
        }
        try {
            return $decision->allowed ? $callback() ?? true : false;
        } catch (\Throwable $error) {
            $this->store->ask(static fn (): bool => $decision->refund());

            throw $error;
        }
    }

    public function tooManyAttempts(mixed $key, mixed $maxAttempts): bool
    {
        $counter = $this->counter($key, (int) $maxAttempts);
        // A policy's penalty starts with a denied hit, and Laravel's middleware makes none after a refusal.
        $hasPolicy = $this->standIns?->behind((string) $key) !== null;

        return $this->store->ask(static fn (\RateLimiter $limiter): bool => !$limiter->peek(...$counter)->allowed
            && !($hasPolicy && $limiter->consume(...$counter)->allowed))
            ?? parent::tooManyAttempts((string) $key, (int) $maxAttempts);
    }

    /** @param \DateTimeInterface|\DateInterval|int $decaySeconds */
    public function hit(mixed $key, mixed $decaySeconds = 60): int
    {
        return $this->increment($key, $decaySeconds);
    }

    /** @param \DateTimeInterface|\DateInterval|int $decaySeconds */
    public function increment(mixed $key, mixed $decaySeconds = 60, mixed $amount = 1): int
    {
        $seconds = $this->secondsUntil($decaySeconds);
        [$stored, $limit] = $this->counter($key, Counter::UNLIMITED, $seconds);
        $decision = $this->store->ask(
            static fn (\RateLimiter $limiter): Decision => $limiter->adjust($stored, $limit, (int) $amount),
        );

        return $decision === null ? parent::increment((string) $key, $seconds, (int) $amount) : self::used($decision);
    }

    public function attempts(mixed $key): int
    {
        $reading = $this->peek($key);

        return $reading === null ? (int) parent::attempts((string) $key) : self::used($reading);
    }

    public function availableIn(mixed $key): int
    {
        $reading = $this->peek($key);

        return $reading === null ? (int) parent::availableIn((string) $key) : $reading->retryAfter ?? $reading->reset;
    }

    public function resetAttempts(mixed $key): bool
    {
        return $this->reset($key) ?? parent::resetAttempts((string) $key) === true;
    }

    public function clear(mixed $key): void
    {
        if ($this->reset($key) === null) {
            parent::clear((string) $key);
        }
    }

    /**
     * For Laravel's own middleware, which is given only limits that it knows.
     *
     * @param \UnitEnum|string|int $name
     */
    public function limiter(mixed $name): ?Closure
    {
        $name = self::nameOf($name instanceof \UnitEnum ? $name : (string) $name);
        $definition = $this->definition($name);
        if ($definition === null) {
            return null;
        }
        $standIns = $this->standIns ??= new StandIns();
        $translated = fn (mixed $subject = null, mixed ...$more): mixed => $standIns->replace(
            $name,
            $definition($subject, ...$more),
            fn (): string => $subject instanceof Request ? (new ThrottleRequests($this))->signature($subject) : '',
        );

        return (new StockLimiter($this->cache))->for($name, $translated)->limiter($name);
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

    /**
     * @internal
     * @param ?string $connection where Laravel's `WithRedis` middleware would count, which takes no cache prefix
     */
    public function store(?string $connection = null): Store
    {
        if ($connection === null) {
            return $this->store;
        }
        /** @var Redis $redis */
        $redis = app('redis');
        if (($this->onConnections[$connection][0] ?? null) !== $redis) {
            $cache = new Repository(new RedisStore($redis, '', $connection));
            $this->onConnections[$connection] = [$redis, $this->store->onConnection($cache, $connection)];
        }

        return $this->onConnections[$connection][1];
    }

    /** @internal */
    public static function nameOf(\UnitEnum|string $name): string
    {
        return is_string($name) ? $name : (string) ($name instanceof \BackedEnum ? $name->value : $name->name);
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

        return $key === '' || \strlen($key) > self::LONGEST_PLAIN_KEY ? hash('sha256', $key) : $key;
    }

    /** @return array{string, string} the stored key and the limit */
    private function counter(mixed $key, int $maxAttempts, int $seconds = self::ANY_PERIOD): array
    {
        $key = (string) $key;
        [$key, $limit] = $this->standIns?->behind($key) ?? [$key, Counter::window($maxAttempts, $seconds)];

        return [$this->storedKey($key), $limit];
    }

    private function peek(mixed $key): ?Decision
    {
        $counter = $this->counter($key, Counter::UNLIMITED);

        return $this->store->ask(static fn (\RateLimiter $limiter): Decision => $limiter->peek(...$counter));
    }

    /** An outage is reported and gives false, since it must not fail the login that clears its attempts. */
    private function reset(mixed $key): ?bool
    {
        $counter = $this->counter($key, 1);

        return $this->store->ask(static function (\RateLimiter $limiter) use ($counter): bool {
            try {
                $limiter->reset(...$counter);

                return true;
            } catch (StoreException $outage) {
                report($outage);

                return false;
            }
        });
    }

    private static function used(Decision $decision): int
    {
        return $decision->limit - $decision->remaining;
    }
}
