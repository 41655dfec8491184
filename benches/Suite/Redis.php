<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Figure;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;

/** One process and one server, against phpredis. Limits are fixed windows unless a row names another algorithm. */
final class Redis extends Suite
{
    private const BATCH = 1000;

    public function rows(): iterable
    {
        yield 'redis/fixed' => new Row('Redis, fixed window', fn () => $this->hit(Algorithm::Fixed), 1);
        yield 'redis/approximate' => new Row(
            'Redis, approximate window',
            fn () => $this->hit(Algorithm::Approximate),
            target: 1,
        );
        yield 'redis/bucket' => new Row('Redis, token bucket', fn () => $this->hit(Algorithm::Bucket), 1);
        yield 'redis/sliding' => new Row(
            'Redis, sliding window of 15 hits',
            fn () => $this->hit(Algorithm::Sliding),
            target: 1,
        );
        yield 'redis/memory' => new Row('Redis, sliding window of 1,000 hits', $this->longLog(...), 7, Figure::Bytes);
        yield 'redis/another-core' => new Row('Redis on another core, fixed window', $this->onAnotherCore(...));
        yield 'redis/three' => new Row('Redis, three limits at once', $this->threeLimits(...), 2);
        yield 'redis/bulk' => new Row('Redis, each of 1,000 keys in bulk', $this->bulk(...), 2);
        yield 'redis/flood' => new Row('Redis, a flood on a denied key', $this->flood(...), 50);
        yield 'redis/lease' => new Row('Redis, a hot key with leases', $this->lease(...), 20);
        yield 'redis/refund' => new Row('Redis, refunding the oldest hits under a limit of 1,000', $this->refund(...));
    }

    /** @return list<Side> ours, then each of phpredis's scripts */
    private static function sides(Store $store, Algorithm $algorithm, int $limit, array $options = []): array
    {
        return [
            Ours::consume($store, $algorithm->limit($limit), $options),
            ...array_map(fn ($peer) => $peer->consume($limit), Phpredis::all($store, $algorithm)),
        ];
    }

    private function hit(Algorithm $algorithm): array
    {
        $store = Store::redis();
        $floor = $algorithm === Algorithm::Fixed ? [Phpredis::ping($store)] : [];

        return $this->contest->run(
            fn (int $limit) => [...self::sides($store, $algorithm, $limit), ...$floor],
            Workload::spread(keys: 130, limit: 240, hits: 15),
            // The two-counter script's `reset` is its window's end.
            sameTimes: $algorithm !== Algorithm::Approximate,
        );
    }

    private function longLog(): array
    {
        $store = Store::redis();

        return $this->contest->run(function (int $limit) use ($store) {
            [$ours, $list, $sortedSet] = self::sides($store, Algorithm::Sliding, $limit);

            return [$ours, $sortedSet, $list->with(role: Role::Reference)];
        }, Workload::spread(keys: 2, limit: 1000, hits: 1000));
    }

    private function onAnotherCore(): array
    {
        $store = $this->cores->on([$this->cores->other], Store::redis(...));

        return $this->contest->run(
            fn (int $limit) => self::sides($store, Algorithm::Fixed, $limit),
            Workload::spread(keys: 100, limit: 240, hits: 10),
        );
    }

    private function threeLimits(): array
    {
        $store = Store::redis();

        return $this->contest->run(function (int $limit) use ($store) {
            $byHours = [1 => $limit, 3 => 2 * $limit, 12 => 4 * $limit];
            $text = implode('; ', array_map(Algorithm::Fixed->limit(...), $byHours, array_keys($byHours)));

            return [Ours::consume($store, $text), Phpredis::fixed($store)->consumeSeveral($byHours)];
        }, Workload::spread(keys: 70, limit: 240, hits: 15));
    }

    /** Each batch names every key once. */
    private function bulk(): array
    {
        $store = Store::redis();

        return $this->contest->run(fn (int $limit) => [
            Ours::each($store, Algorithm::Fixed->limit($limit), self::BATCH),
            Phpredis::fixed($store)->pipeline($limit, self::BATCH),
        ], new Workload(240, [], array_merge(...array_fill(0, 8, Workload::keys(self::BATCH)))));
    }

    /** Ours goes on for long enough that the cached denial runs out and is fetched again. */
    private function flood(): array
    {
        return $this->hotKey(Workload::spread(keys: 1, limit: 240, hits: 2500, before: 260), passes: 600);
    }

    /** Ours starts each round with no lease. */
    private function lease(): array
    {
        return $this->hotKey(Workload::spread(keys: 1, limit: 100_000, hits: 2500), 20, ['lease' => 0.1]);
    }

    private function hotKey(Workload $work, int $passes, array $options = []): array
    {
        $store = Store::redis();

        return $this->contest->run(function (int $limit) use ($store, $passes, $options) {
            [$ours, $peer] = self::sides($store, Algorithm::Fixed, $limit, $options);

            return [$ours->with(passes: $passes), $peer];
        }, $work);
    }

    /** Two sliding windows take 900 hits each, and the oldest 100 of each are refunded. */
    private function refund(): array
    {
        $store = Store::redis();
        $limiter = $store->limiter();
        $prepare = function () use ($store, $limiter): array {
            $store->flush();
            $consume = fn ($hit) => $limiter->consume(Workload::key($hit % 2), Algorithm::Sliding->limit(1000));

            return array_slice(array_map($consume, range(1, 1800)), 0, 200);
        };

        return $this->contest->alone($store, $prepare, fn ($decision) => $decision->refund());
    }
}
