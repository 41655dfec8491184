<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\ApcuCounter;
use RateLimiter\Bench\Peer\Symfony;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;

final class SharedMemory extends Suite
{
    public function rows(): iterable
    {
        foreach ([Algorithm::Fixed, Algorithm::Bucket] as $algorithm) {
            yield "shm/$algorithm->value/one" => fn () => $this->counter($algorithm, 1, 250_000, 150_000);
            yield "shm/$algorithm->value/many" => fn () => $this->counter($algorithm, 3_700, 240, 40);
        }
        yield 'shm/sliding/one' => fn () => $this->sliding(1, 900, 850);
        yield 'shm/sliding/many' => fn () => $this->sliding(370, 240, 20);
    }

    private function counter(Algorithm $algorithm, int $keys, int $limit, int $hits): Result
    {
        $store = Store::sharedMemory();
        $sides = fn (int $limit) => [Ours::consume($store, $algorithm->limit($limit)), ApcuCounter::side($limit)];
        $series = $this->contest->run($sides, Workload::spread($keys, $limit, $hits), $algorithm === Algorithm::Fixed);

        return new Result(self::title($algorithm, $keys), $series, 2);
    }

    private function sliding(int $keys, int $limit, int $hits): Result
    {
        $store = Store::sharedMemory();
        $series = $this->contest->run(fn (int $limit) => [
            Ours::consume($store, Algorithm::Sliding->limit($limit)),
            Symfony::onApcu(Symfony::config('sliding_window', $limit), locked: false),
            Symfony::onApcu(Symfony::config('sliding_window', $limit), locked: true),
        ], Workload::spread($keys, $limit, $hits), sameTimes: false);

        return new Result(self::title(Algorithm::Sliding, $keys), $series, 25);
    }

    private static function title(Algorithm $algorithm, int $keys): string
    {
        return "Shared memory, {$algorithm->label()}, " . ($keys === 1 ? 'one key' : number_format($keys) . ' keys');
    }
}
