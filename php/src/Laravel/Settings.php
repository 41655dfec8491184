<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Support\Carbon;

/**
 * What an app chose in `config/ratelimiter.php`. Nothing is checked here, so a bad DSN does not stop Artisan.
 *
 * @internal
 */
final class Settings
{
    /** @var array<string, \RateLimiter> by prefix. Their counters last only as long as they do. */
    private array $inMemory = [];

    private function __construct(
        private readonly \SensitiveParameterValue $dsn,
        private readonly \SensitiveParameterValue $options,
        private readonly \SensitiveParameterValue $bootConfig,
        public readonly string $storagePath,
    ) {
    }

    /** @param \SensitiveParameterValue $bootConfig all of `config()`, for `atBoot()` */
    public static function read(Application $app, \SensitiveParameterValue $bootConfig, string $storagePath): self
    {
        /** @var Repository $config */
        $config = $app->make('config');
        /** @var array{dsn?: string|false|null, options?: array<string, mixed>, isolate_tests?: bool} $ours */
        $ours = $config->get('ratelimiter', []);
        // APP_ENV=testing alone is no proof: a server or a queue worker may run with it.
        $isolated = class_exists('PHPUnit\Framework\TestCase', false)
            && extension_loaded('ratelimiter')
            && $app->runningUnitTests()
            && ($ours['isolate_tests'] ?? true) !== false;

        return new self(
            new \SensitiveParameterValue($isolated ? 'memory://' : trim((string) ($ours['dsn'] ?? ''))),
            new \SensitiveParameterValue($isolated ? ['clock' => self::now(...)] : $ours['options'] ?? []),
            $bootConfig,
            $storagePath,
        );
    }

    /** Empty where the app gave none. */
    public function dsn(): string
    {
        return (string) $this->dsn->getValue();
    }

    /** The prefix in the options or the DSN. */
    public function prefix(): ?string
    {
        /** @var string|false $option */
        $option = $this->options()['prefix'] ?? false;
        if ($option !== false) {
            return "$option";
        }
        $match = [];

        return $this->dsn() !== '' && preg_match('/[?&]prefix=([^&]*)/', $this->dsn(), $match)
            ? rawurldecode($match[1])
            : null;
    }

    /** A value of the app's configuration, from before any tenant changed it. */
    public function atBoot(string $key): mixed
    {
        return data_get($this->bootConfig->getValue(), $key);
    }

    /** @param array<string, string> $defaults options, over which the app's own win */
    public function limiter(
        #[\SensitiveParameter] string $dsn,
        string $prefix,
        #[\SensitiveParameter] array $defaults = [],
    ): \RateLimiter {
        $options = ['prefix' => $prefix] + $this->options() + $defaults;

        return str_starts_with($dsn, 'memory:')
            ? $this->inMemory[$prefix] ??= new \RateLimiter($dsn, $options)
            : new \RateLimiter($dsn, $options);
    }

    /** @return array<string, mixed> */
    private function options(): array
    {
        /** @var array<string, mixed> */
        return $this->options->getValue();
    }

    private static function now(): float
    {
        return Carbon::now()->getPreciseTimestamp() / 1e6;
    }
}
