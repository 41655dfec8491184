<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

use RateLimiter\Tests\Support\Arrival;

final class Outcome
{
    /** The share of watched requests that were served in time. */
    public readonly float $watchedServed;
    /** Their median time, over that of the work alone. Infinite if most were not served. */
    public readonly float $slowdown;
    /** The share of the pool's time that went to requests which were served in time. */
    public readonly float $usefulWork;
    public readonly int $refused;

    /** @param list<Arrival> $arrivals */
    public function __construct(public readonly Run $run, array $arrivals)
    {
        $work = $run->pool->requestSeconds() * $run->load->slowness;
        $watched = array_filter($arrivals, fn ($arrival) => Load::isWatched($arrival->path));
        $times = array_map(fn ($arrival) => $arrival->status === 200 ? $arrival->seconds : INF, $watched);
        sort($times);
        $this->watchedServed = count(array_filter($times, is_finite(...))) / count($times);
        $this->slowdown = $times[intdiv(count($times), 2)] / $work;

        $useful = 0;
        foreach ($arrivals as $arrival) {
            if ($arrival->status === 200 && !str_starts_with($arrival->path, '/other/')) {
                // Only what was done while the load lasted.
                $useful += max(0, min($work, Load::SECONDS - ($arrival->at + $arrival->seconds - $work)));
            }
        }
        $this->usefulWork = $useful / Load::SECONDS / $run->pool->workers();
        $this->refused = count(array_filter($arrivals, fn ($arrival) => $arrival->status === 503));
    }
}
