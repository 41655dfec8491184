<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Meter;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;

/**
 * Allowed hits on keys that have used half of their limit. A sliding window's earlier hits are spread over the
 * whole of it, so that its log is as long as that usage can make it, and entries expire while it is timed.
 */
final class Limits extends Suite
{
    private const WINDOW_MILLISECONDS = 100;
    private const HITS = 1000;

    public function rows(): iterable
    {
        foreach ([10, 100, 1000, 10_000, 1_000_000] as $limit) {
            yield "limits/$limit" => fn () => $this->measure($limit);
        }
    }

    private function measure(int $limit): Result
    {
        $half = intdiv($limit, 2);
        $work = Workload::spread((int) ceil(self::HITS / $half), $limit, min($half, self::HITS));
        $sides = [];
        foreach ([Store::sharedMemory(), Store::redis()] as $store) {
            $sliding = "$limit/" . self::WINDOW_MILLISECONDS . 'ms';
            $sides[] = self::halfUsed($store, 'sliding', $sliding, $half, min($half, 1000));
            $sides[] = self::halfUsed($store, 'bucket', Algorithm::Bucket->limit($limit), $half, 1);
        }

        return new Result(number_format($limit), $this->contest->shorter()->interleave(
            $sides,
            function (Side $side) use ($work): Sample {
                ($side->clear)($work->distinct);
                $meter = new Meter($side->servers);
                [$allowed] = ($side->run)($work->timed);
                $sample = $meter->stop(self::HITS);
                WrongAnswer::unless(self::HITS, $allowed, "$side->name, for the hits allowed,");

                return $sample;
            },
        ));
    }

    /** A side whose `clear` leaves each key with that usage, added in that many steps. */
    private static function halfUsed(Store $store, string $name, string $limit, int $usage, int $steps): Side
    {
        $side = Ours::consume($store, $limit);
        $limiter = $store->limiter();
        $fill = function (array $keys) use ($side, $limiter, $limit, $usage, $steps): void {
            ($side->clear)($keys);
            $start = hrtime(true);
            for ($step = 0; $step < $steps; $step++) {
                // Spinning, since a sleep is coarser than a step.
                do {
                    $isDue = hrtime(true) - $start >= $step * self::WINDOW_MILLISECONDS * 1e6 / $steps;
                } while (!$isDue);
                array_map(fn ($key) => $limiter->adjust($key, $limit, intdiv($usage, $steps)), $keys);
            }
        };

        return $side->with(name: "$store->label, $name", clear: $fill);
    }
}
