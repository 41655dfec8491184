<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Symfony\RateLimiterFactory;

/** `create($key)->consume()` on a factory that exists, with one configuration array for both. */
final class Symfony extends Suite
{
    public function rows(): iterable
    {
        foreach (['fixed_window', 'sliding_window', 'token_bucket'] as $policy) {
            yield "symfony/$policy" => fn () => $this->measure($policy);
        }
    }

    private function measure(string $policy): Result
    {
        $store = Store::redis();
        $series = $this->contest->run(function (int $limit) use ($store, $policy) {
            $config = Peer\Symfony::config($policy, $limit);
            $ours = Peer\Symfony::loop(new RateLimiterFactory($config, $store->limiter()));

            return [
                $store->side(Ours::NAME, Role::Ours, $ours)->with(fields: Peer\Symfony::fields(...)),
                Peer\Symfony::onRedis($store, $config, locked: true),
                Peer\Symfony::onRedis($store, $config, locked: false)->with(role: Role::Reference),
            ];
        }, Workload::spread(50, 240, 10), sameTimes: false);

        return new Result('Symfony on Redis, ' . strtr($policy, '_', ' '), $series, 5);
    }
}
