<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\RedisSides;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Store;
use RateLimiter\Tests\Support\RedisCluster;

/** Shards here share a core, so what can fall is the CPU of each, not the time. */
final class Shards extends Suite
{
    public function rows(): iterable
    {
        foreach ([1, 2, 3] as $shards) {
            yield "shards/$shards" => fn () => $this->measure($shards);
        }
    }

    private function measure(int $shards): Result
    {
        $store = Store::cluster((new RedisCluster($shards))->primaries);

        return new Result("$shards", $this->contest->shorter()->run(fn (int $limit) => [
            Ours::consume($store, Algorithm::Fixed->limit($limit))->with(name: '`consume`'),
            Ours::each($store, Algorithm::Fixed->limit($limit), RedisSides::BATCH)->with(name: '`consumeEach`'),
        ], RedisSides::batches(3)));
    }
}
