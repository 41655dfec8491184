<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\DelayingProxy;
use RateLimiter\Bench\RedisSides;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Tests\Support\RedisServer;

/** Fixed windows on a Redis that does not share PHP's core. */
final class Distance extends Suite
{
    public function rows(): iterable
    {
        foreach (['core' => 1000, '1ms' => 40] as $place => $hits) {
            foreach (
                [
                    'hit' => ['one hit', fn () => Workload::spread($hits / 10, 240, 10)],
                    'threeLimits' => ['three limits', fn () => Workload::spread($hits / 20, 240, 10)],
                    'bulk' => ['1,000 keys in bulk', fn () => RedisSides::batches(8)],
                    'flood' => ['a flood on a denied key', fn () => Workload::spread(1, 10, $hits, before: 30)],
                    'lease' => ['a hot key with leases', fn () => Workload::spread(1, 100_000, $hits)],
                ] as $kind => [$title, $work]
            ) {
                yield "distance/$place/$kind" => fn () => $this->measure($place, $kind, $title, $work(), $hits);
            }
        }
    }

    private function measure(string $place, string $kind, string $title, Workload $work, int $hits): Result
    {
        [$server, $proxy] = $this->cores->on([$this->cores->other], function () use ($place) {
            $server = new RedisServer();

            return [$server, $place === '1ms' ? new DelayingProxy($server) : null];
        });
        $sides = new RedisSides(Store::redis($server, $proxy?->port), Algorithm::Fixed, $hits);
        $series = $this->contest->shorter()->run($sides->$kind(...), $work);

        return new Result(($proxy ? '1 ms away' : 'On another core') . ", $title", $series);
    }
}
