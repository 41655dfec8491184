<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\ApcuCounter;
use RateLimiter\Bench\Peer\Symfony;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;
use RateLimiter\Internal\Probe;

/** One process, one hit at a time. */
final class SharedMemory extends Suite
{
    private const GROWN_KEYS = 1_500_000;

    public function rows(): iterable
    {
        yield 'shm/fixed' => new Row('Shared memory, fixed window', fn () => $this->counter(Algorithm::Fixed), 1.7);
        yield 'shm/bucket' => new Row('Shared memory, token bucket', fn () => $this->counter(Algorithm::Bucket), 1.7);
        yield 'shm/sliding/one' => new Row(
            'Shared memory, sliding window',
            fn () => $this->sliding(Workload::spread(keys: 1, limit: 900, hits: 850)),
            target: 25,
        );
        yield 'shm/sliding/many' => new Row(
            'Shared memory, sliding window, 370 keys',
            fn () => $this->sliding(Workload::spread(keys: 370, limit: 240, hits: 20)),
            target: 25,
        );
        yield 'shm/growth' => new Row(
            'Shared memory, a new key while it grows to 1.5 million',
            fn () => $this->growth(isSlowest: false),
        );
        yield 'shm/growth/slowest' => new Row(
            'Shared memory, the slowest of those calls',
            fn () => $this->growth(isSlowest: true),
        );
    }

    /** Each round starts a new file at the default ceiling, and times every call. */
    private function growth(bool $isSlowest): array
    {
        $side = (object) ['name' => Ours::NAME, 'role' => Role::Ours];

        return $this->contest->interleave([$side], static function () use ($isSlowest): Sample {
            $limiter = new \RateLimiter('shm://bench-growth-' . getmypid() . '-' . hrtime(true));
            $limiter->peek(0, '1/day');
            [$allowed, $total, $slowest] = [0, 0, 0];
            for ($key = 0; $key < self::GROWN_KEYS; $key++) {
                $start = hrtime(true);
                $allowed += (int) $limiter->consume($key, '1/day')->allowed;
                $time = hrtime(true) - $start;
                [$total, $slowest] = [$total + $time, max($slowest, $time)];
            }
            $evictions = $limiter->stats()['evictions'];
            unlink(Probe::path($limiter));
            WrongAnswer::unless([self::GROWN_KEYS, 0], [$allowed, $evictions], 'Counting hits and evictions');

            return new Sample($isSlowest ? $slowest : $total / self::GROWN_KEYS);
        });
    }

    private function counter(Algorithm $algorithm): array
    {
        $store = Store::sharedMemory();

        return $this->contest->run(
            fn (int $limit) => [Ours::consume($store, $algorithm->limit($limit)), ApcuCounter::side($limit)],
            Workload::spread(keys: 1, limit: 250_000, hits: 150_000),
            sameTimes: $algorithm === Algorithm::Fixed,
        );
    }

    private function sliding(Workload $work): array
    {
        $store = Store::sharedMemory();

        return $this->contest->run(fn (int $limit) => [
            Ours::consume($store, Algorithm::Sliding->limit($limit)),
            Symfony::onApcu(Symfony::config('sliding_window', $limit)),
        ], $work, sameTimes: false);
    }
}
