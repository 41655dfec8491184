<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Support\Carbon;
use RateLimiter\ConfigurationException;

/**
 * Where an app's counters go. Nothing is checked before the first use, so a bad DSN does not stop Artisan.
 *
 * @internal
 */
final class Store
{
    private ?\RateLimiter $limiter = null;

    /** @param \SensitiveParameterValue|null $arguments those of `new RateLimiter()`, hidden from dumps of the app */
    private function __construct(private readonly ?\SensitiveParameterValue $arguments)
    {
    }

    public static function choose(Application $app): self
    {
        /** @var Repository $config */
        $config = $app->make('config');
        // APP_ENV=testing alone is no proof: a server or a queue worker may run with it.
        $isolated = class_exists('PHPUnit\Framework\TestCase', false)
            && $app->runningUnitTests()
            && $config->get('ratelimiter.isolate_tests') !== false;
        $arguments = $isolated ? ['memory://', ['clock' => self::now(...)]] : self::configured($config);

        return new self($arguments === null ? null : new \SensitiveParameterValue($arguments));
    }

    /** The one of that app. */
    public static function of(Application $app): self
    {
        /** @var self */
        return $app->make(self::class);
    }

    public function exists(): bool
    {
        return $this->arguments !== null;
    }

    public function limiter(): \RateLimiter
    {
        return $this->limiter ??= new \RateLimiter(...$this->arguments());
    }

    /** The DSN's scheme, which holds no secret. */
    public function scheme(): string
    {
        return (string) strstr($this->arguments()[0], '://', true);
    }

    /** @return array{string, array<string, mixed>} */
    private function arguments(): array
    {
        /** @var array{string, array<string, mixed>} */
        return $this->arguments?->getValue() ?? throw new ConfigurationException(
            "Set RATELIMITER_DSN, such as redis://127.0.0.1 or shm://myapp: the app's cache store is not a Redis "
            . 'that the extension can use',
        );
    }

    /** @return array{string, array<string, mixed>}|null */
    private static function configured(Repository $config): ?array
    {
        /** @var array{dsn?: string|false|null, options?: array<string, mixed>} $ours */
        $ours = $config->get('ratelimiter', []);
        /** @var array{limiter?: ?string, default?: ?string, prefix?: ?string, stores: array<?string[]>} $caches */
        $caches = $config->get('cache');
        /** @var array<string, mixed> $redis */
        $redis = $config->get('database.redis', []);

        $cache = $caches['stores'][($caches['limiter'] ?? null) ?: $caches['default'] ?? ''] ?? [];
        $connection = RedisConnection::named(($cache['connection'] ?? null) ?: 'default', $redis);
        $prefix = $connection->prefix() . ($cache['prefix'] ?? $caches['prefix'] ?? '') . 'rate_limit:';
        $options = $ours['options'] ?? [];

        $dsn = trim((string) ($ours['dsn'] ?? ''));
        if ($dsn !== '') {
            return [$dsn, preg_match('/[?&]prefix=/', $dsn) ? $options : $options + ['prefix' => $prefix]];
        }
        $dsn = ($cache['driver'] ?? null) === 'redis' ? $connection->dsn() : null;

        return $dsn === null ? null : [$dsn, $options + ['prefix' => $prefix] + $connection->options()];
    }

    private static function now(): float
    {
        return Carbon::now()->getPreciseTimestamp() / 1e6;
    }
}
