<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\RedisSides;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;

/** One server, on PHP's core. */
final class Redis extends Suite
{
    public function rows(): iterable
    {
        foreach (Algorithm::cases() as $algorithm) {
            yield "redis/$algorithm->value/one" => fn () => $this->hit($algorithm, 1, 900, 850);
            yield "redis/$algorithm->value/many" => fn () => $this->hit($algorithm, 130, 240, 15);
        }
        yield 'redis/connect' => $this->constructing(...);
        foreach ([Algorithm::Fixed, Algorithm::Sliding] as $algorithm) {
            yield "redis/three/$algorithm->value" => fn () => new Result(
                "Redis, three {$algorithm->label()}s",
                $this->contest->run(self::sides($algorithm)->threeLimits(...), Workload::spread(70, 240, 15)),
                2,
            );
        }
        foreach ([Algorithm::Fixed, Algorithm::Sliding] as $algorithm) {
            yield "redis/bulk/$algorithm->value" => fn () => new Result(
                "Redis, 1,000 keys in bulk, {$algorithm->label()}",
                $this->contest->run(self::sides($algorithm)->bulk(...), RedisSides::batches(8)),
                2,
            );
        }
        yield 'redis/flood' => fn () => new Result(
            'Redis, a flood on a denied key',
            $this->contest->run(self::sides(Algorithm::Fixed)->flood(...), Workload::spread(1, 240, 2500, before: 260)),
            50,
        );
        foreach ([Algorithm::Fixed, Algorithm::Bucket] as $algorithm) {
            yield "redis/lease/$algorithm->value" => fn () => new Result(
                "Redis, a hot key with leases, {$algorithm->label()}",
                $this->contest->run(self::sides($algorithm)->lease(...), Workload::spread(1, 100_000, 2500)),
                20,
            );
        }
        yield 'redis/memory' => $this->memory(...);
    }

    private static function sides(Algorithm $algorithm): RedisSides
    {
        return new RedisSides(Store::redis(), $algorithm, 2500);
    }

    private function hit(Algorithm $algorithm, int $keys, int $limit, int $hits): Result
    {
        $sides = self::sides($algorithm);
        $floor = $algorithm === Algorithm::Fixed && $keys === 1 ? [Phpredis::ping($sides->store)] : [];
        $series = $this->contest->run(
            fn (int $limit) => [...$sides->hit($limit), ...$floor],
            Workload::spread($keys, $limit, $hits),
            // The two-counter script's `reset` is its window's end, and a queue's is no time to retry at.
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

    private function memory(): Result
    {
        $sides = self::sides(Algorithm::Sliding);
        $series = $this->contest->run(function (int $limit) use ($sides) {
            [$ours, $list, $sortedSet] = $sides->hit($limit);

            return [$ours, $sortedSet, $list->with(role: Role::Reference)];
        }, Workload::spread(2, 1000, 1000));

        return new Result('Redis memory, a sliding window of 1,000 hits', $series, 7, ofMemory: true);
    }
}
