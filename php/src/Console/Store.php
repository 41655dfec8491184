<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Console\Host\SegmentFile;
use RateLimiter\Internal\Probe;

/**
 * The store that a command was given.
 *
 * Using a limiter makes its shared-memory file. One made by the wrong user would give empty answers that look
 * real, and could lock the app out of its own path, so only `block` ever makes it.
 *
 * @internal
 */
final class Store
{
    /** Every answer is the store's own, and a command is worth a longer wait than a request. */
    private const OPTIONS = ['on_failure' => 'throw', 'deny_cache' => 0, 'lease' => 0, 'timeout' => 2];

    public readonly SegmentFile $file;
    public readonly bool $isRedis;
    private readonly \SensitiveParameterValue $dsn;

    public function __construct(Arguments $given)
    {
        $dsn = $given->text('dsn') ?? (string) \getenv('RATELIMITER_DSN');
        if (\trim($dsn) === '') {
            throw new \ValueError('Name the store with --dsn, or in the variable RATELIMITER_DSN');
        }
        $this->dsn = new \SensitiveParameterValue($dsn);
        $limiter = $this->open();
        $this->isRedis = Probe::isRedis($limiter);
        $this->file = new SegmentFile(
            Probe::path($limiter) ?? throw new \ValueError('memory:// is private to one object; nothing can see it'),
        );
    }

    /** A limiter on the app's counters that never answers from the fallback. */
    public function toRead(): \RateLimiter
    {
        return $this->counters([], false);
    }

    /**
     * A limiter for `reset` and `block`. Under `local` they also change what this host will hold to in an outage,
     * and they still throw during one.
     */
    public function toChange(bool $mayCreate = false): \RateLimiter
    {
        return $this->counters(['on_failure' => 'local'], $mayCreate);
    }

    /** A limiter on the app's shared memory, which also holds this host's counts for Redis. */
    public function host(): \RateLimiter
    {
        $problem = $this->file->obstacle() ?? ($this->file->exists() ? null : $this->file->absence());
        if ($problem !== null) {
            throw new \ValueError($problem);
        }
        $limiter = $this->open();
        // It throws where the file cannot be opened, whereas `stats()` would answer with zeros.
        Probe::segment($limiter);

        return $limiter;
    }

    /** A limiter on Redis that shares nothing with this host's workers, and leaves no file. */
    public function apart(): \RateLimiter
    {
        $folder = \sys_get_temp_dir() . '/ratelimiter-command-' . \bin2hex(\random_bytes(8));
        $limiter = $this->open(['shm_dir' => $folder, 'size' => '1M']);
        $path = (string) Probe::path($limiter);
        \register_shutdown_function(static function () use ($path, $folder): void {
            if (\is_file($path)) {
                \unlink($path);
                \rmdir(\dirname($path));
                \rmdir($folder);
            }
        });

        return $limiter;
    }

    /** @param array<string, string> $redisOptions */
    private function counters(array $redisOptions, bool $mayCreate): \RateLimiter
    {
        if ($this->isRedis) {
            // Through this host's file, a change also ends the denials and leases that it has cached.
            return $this->file->isUsable() ? $this->open($redisOptions) : $this->apart();
        }

        return $mayCreate && $this->file->obstacle() === null ? $this->open() : $this->host();
    }

    /** @param array<string, string> $options */
    private function open(array $options = []): \RateLimiter
    {
        return new \RateLimiter((string) $this->dsn->getValue(), $options + self::OPTIONS);
    }
}
