<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Symfony\RateLimiterFactory;

/** `create($key)->consume()` on a factory that exists, with one configuration array for both. */
final class Symfony extends Suite
{
    public function rows(): iterable
    {
        yield 'symfony' => new Row('Symfony\'s limiter on Redis, fixed window', $this->measure(...), 5);
    }

    private function measure(): array
    {
        $store = Store::redis();

        return $this->contest->run(function (int $limit) use ($store) {
            $config = Peer\Symfony::config('fixed_window', $limit);
            $ours = Peer\Symfony::loop(new RateLimiterFactory($config, $store->limiter()));

            return [
                $store->side(Ours::NAME, Role::Ours, $ours)->with(fields: Peer\Symfony::fields(...)),
                Peer\Symfony::onRedis($store, $config, locked: true),
                Peer\Symfony::onRedis($store, $config, locked: false)->with(role: Role::Reference),
            ];
        }, Workload::spread(50, 240, 10), sameTimes: false);
    }
}
