<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\ApcuCounter;
use RateLimiter\Bench\Peer\Symfony;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;

/** One process, one hit at a time. */
final class SharedMemory extends Suite
{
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
