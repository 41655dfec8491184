<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

/** FPM's workers, and the work that a request gives one. */
enum Pool: string
{
    case Static = 'static';
    case Dynamic = 'dynamic';
    case OnDemand = 'ondemand';
    case Computing = 'computing';

    /** More workers than cores would only share them. */
    public function workers(): int
    {
        static $cores;

        return $this === self::Computing ? $cores ??= (int) shell_exec('nproc') : 16;
    }

    public function requestSeconds(): float
    {
        return $this === self::Computing ? 0.05 : 0.1;
    }

    /** In requests a second. */
    public function capacity(): float
    {
        return $this->workers() / $this->requestSeconds();
    }

    public function query(float $slowness = 1): string
    {
        return ($this === self::Computing ? 'compute=' : 'sleep=') . round($this->requestSeconds() * $slowness * 1e3);
    }

    public function directives(): string
    {
        return match ($this) {
            self::Dynamic => "pm = dynamic\npm.start_servers = 12\npm.min_spare_servers = 4\npm.max_spare_servers = 12",
            self::OnDemand => 'pm = ondemand',
            default => '',
        };
    }
}
