<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;

/** One server, on PHP's core. */
final class Redis extends Suite
{
    private const BATCH = 1000;

    public function rows(): iterable
    {
        foreach (Algorithm::cases() as $algorithm) {
            yield "redis/$algorithm->value/one" => fn () => $this->hit($algorithm, 1, 900, 850);
            yield "redis/$algorithm->value/many" => fn () => $this->hit($algorithm, 130, 240, 15);
        }
        yield 'redis/connect' => $this->constructing(...);
        foreach ([Algorithm::Fixed, Algorithm::Sliding] as $algorithm) {
            yield "redis/three/$algorithm->value" => fn () => $this->threeLimits($algorithm);
        }
        foreach ([Algorithm::Fixed, Algorithm::Sliding] as $algorithm) {
            yield "redis/bulk/$algorithm->value" => fn () => $this->bulk($algorithm);
        }
        yield 'redis/flood' => $this->flood(...);
        foreach ([Algorithm::Fixed, Algorithm::Bucket] as $algorithm) {
            yield "redis/lease/$algorithm->value" => fn () => $this->lease($algorithm);
        }
        yield 'redis/memory' => $this->memory(...);
    }

    /** Ours and each script for the algorithm, for `Contest::run`. */
    public static function sides(Store $store, Algorithm $algorithm): \Closure
    {
        return fn (int $limit) => [
            // `consume` admits to a leaky bucket only while nothing is queued.
            $algorithm === Algorithm::Queue
                ? Ours::reserve($store, $algorithm->limit($limit))
                : Ours::consume($store, $algorithm->limit($limit)),
            ...array_map(fn ($peer) => $peer->consume($limit), Phpredis::all($store, $algorithm)),
        ];
    }

    public static function threeLimitSides(Store $store, Algorithm $algorithm): \Closure
    {
        return function (int $limit) use ($store, $algorithm) {
            $limits = [1 => $limit, 3 => 2 * $limit, 12 => 4 * $limit];

            return [
                Ours::consume($store, implode('; ', array_map($algorithm->limit(...), $limits, array_keys($limits)))),
                ...array_map(fn ($peer) => $peer->consumeSeveral($limits), Phpredis::all($store, $algorithm)),
            ];
        };
    }

    public static function bulkSides(Store $store, Algorithm $algorithm): \Closure
    {
        return fn (int $limit) => [
            Ours::each($store, $algorithm->limit($limit), self::BATCH),
            ...array_map(fn ($peer) => $peer->pipeline($limit, self::BATCH), Phpredis::all($store, $algorithm)),
        ];
    }

    private function hit(Algorithm $algorithm, int $keys, int $limit, int $hits): Result
    {
        $store = Store::redis();
        $floor = $algorithm === Algorithm::Fixed && $keys === 1 ? [Phpredis::ping($store)] : [];
        $series = $this->contest->run(
            fn (int $limit) => [...self::sides($store, $algorithm)($limit), ...$floor],
            Workload::spread($keys, $limit, $hits),
            // The two-counter script's `reset` is its window's end, and the queue's is no time to retry at.
            sameTimes: $algorithm !== Algorithm::Approximate && $algorithm !== Algorithm::Queue,
        );

        return new Result("Redis, {$algorithm->label()}, " . ($keys === 1 ? 'one key' : "$keys keys"), $series, 1);
    }

    private function constructing(): Result
    {
        $store = Store::redis();
        $series = $this->contest->run(fn (int $limit) => [
            Ours::constructing($store, Algorithm::Fixed->limit($limit)),
            ...Phpredis::all($store, Algorithm::Fixed)[0]->constructing($limit),
        ], Workload::spread(130, 240, 15));

        return new Result('Redis, a new client and one hit', $series, 1);
    }

    private function threeLimits(Algorithm $algorithm): Result
    {
        $series = $this->contest->run(self::threeLimitSides(Store::redis(), $algorithm), Workload::spread(70, 240, 15));

        return new Result("Redis, three {$algorithm->label()}s", $series, 2);
    }

    private function bulk(Algorithm $algorithm): Result
    {
        $series = $this->contest->run(self::bulkSides(Store::redis(), $algorithm), self::batches(8));

        return new Result("Redis, 1,000 keys in bulk, {$algorithm->label()}", $series, 2);
    }

    /** Each batch names every key once. */
    public static function batches(int $count): Workload
    {
        return new Workload(240, [], array_merge(...array_fill(0, $count, Workload::keys(self::BATCH))));
    }

    private function flood(): Result
    {
        $store = Store::redis();
        $series = $this->contest->run(function (int $limit) use ($store) {
            [$ours, $peer] = self::sides($store, Algorithm::Fixed)($limit);

            // Long enough for the cached denial to run out and be fetched again.
            return [$ours->with(passes: 1000), $peer];
        }, Workload::spread(1, 240, 2500, before: 240));

        return new Result('Redis, a flood on a denied key', $series, 50);
    }

    private function lease(Algorithm $algorithm): Result
    {
        $store = Store::redis();
        $series = $this->contest->run(fn (int $limit) => [
            // A bucket under a lease is first raised by what may drain meanwhile.
            Ours::consume($store, $algorithm->limit($limit), ['lease' => 0.1])
                ->with(passes: 20, slack: $algorithm === Algorithm::Bucket ? 2 : 0),
            Phpredis::all($store, $algorithm)[0]->consume($limit),
        ], Workload::spread(1, 100_000, 2500));

        return new Result("Redis, a hot key with leases, {$algorithm->label()}", $series, 20);
    }

    private function memory(): Result
    {
        $sides = self::sides(Store::redis(), Algorithm::Sliding);
        $series = $this->contest->run(function (int $limit) use ($sides) {
            [$ours, $list, $sortedSet] = $sides($limit);

            return [$ours, $sortedSet, $list->with(role: Role::Reference)];
        }, Workload::spread(2, 1000, 1000));

        return new Result('Redis memory, a sliding window of 1,000 hits', $series, 7, ofMemory: true);
    }
}
