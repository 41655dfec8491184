<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;

/** Notes what became of it. */
final class ReportJob implements ShouldQueue
{
    use Queueable;

    public static array $events = [];

    public function __construct(public readonly string $customer = 'a')
    {
    }

    public function handle(): void
    {
        self::$events[] = 'ran';
    }

    public function release(int $delay): void
    {
        self::$events[] = "released for $delay";
    }
}
