<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Support\Facades\Log;
use RateLimiter\ConfigurationException;

/**
 * Leaves a Redis connection that the extension cannot use to Laravel's own limiter.
 *
 * A server may serve a read and refuse a write. All of a host's processes must then change sides together, or one
 * would read counters that another does not write. A file tells them, and whoever makes it logs the reason.
 *
 * @internal
 */
final class Handover
{
    /** The seconds until the extension is tried again. */
    private const RETRY = 60;

    private readonly string $file;
    private int $lookedAt = 0;
    private bool $isInForce = false;

    /** @param string $server tells this connection from the app's others */
    public function __construct(string $storagePath, string $server)
    {
        $folder = "$storagePath/framework/cache";
        $this->file = (is_writable($folder) ? $folder : sys_get_temp_dir()) . '/ratelimiter-' . md5($folder . $server);
    }

    /** Looks for the file once a second. */
    public function isInForce(\RateLimiter|ConfigurationException $limiter): bool
    {
        $now = \time();
        if ($now !== $this->lookedAt) {
            $this->lookedAt = $now;
            // Unlike is_file(), this is not answered from PHP's cache.
            $this->isInForce = file_exists($this->file) && !$this->end($limiter);
        }

        return $this->isInForce;
    }

    public function begin(string $reason): void
    {
        [$this->isInForce, $this->lookedAt] = [true, time()];
        if (@fopen($this->file, 'x') || !file_exists($this->file)) {
            Log::warning("ratelimiter: Laravel's own limiter takes over. $reason");
        }
    }

    private function end(\RateLimiter|ConfigurationException $limiter): bool
    {
        clearstatcache();
        if (time() - (int) @filemtime($this->file) < self::RETRY) {
            return false;
        }
        @touch($this->file);

        return $limiter instanceof \RateLimiter && self::works($limiter) && @unlink($this->file);
    }

    /** Tries every kind of call that the adapter makes. */
    private static function works(\RateLimiter $limiter): bool
    {
        $window = Counter::window(Counter::UNLIMITED, self::RETRY);
        try {
            $limiter->adjust('ratelimiter:trial', $window, 1);
            $decision = $limiter->consumeAll(['ratelimiter:trial' => $window, 'ratelimiter:trial:2' => $window]);
            $works = !$decision->degraded && $decision->refund();
            $limiter->reset('ratelimiter:trial', $window);

            return $works;
        } catch (\RateLimiter\Exception) {
            return false;
        }
    }
}
