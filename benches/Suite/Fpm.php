<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\Series;
use RateLimiter\Bench\Served;
use RateLimiter\Bench\Site;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;

/** The client, nginx, FPM and Redis share one core, so a request's time is all the CPU that it takes. */
final class Fpm extends Suite
{
    private const CLIENTS = 10_000;
    private const CLIENTS_PER_ROUND = 1000;
    private const FLOODERS = ['flooder:1', 'flooder:2', 'flooder:3', 'flooder:4', 'flooder:5'];

    public function rows(): iterable
    {
        yield 'fpm/mixed' => $this->measure(...);
    }

    private function measure(): Result
    {
        $store = Store::redis();
        $site = new Site(__DIR__ . '/../served/plain.php');
        $script = "$store->port " . Phpredis::all($store, Algorithm::Fixed)[0]->sha;
        $sides = [
            new Served(Ours::NAME, Role::Ours, 'ours', $store->dsn, $store->servers),
            new Served('phpredis, liveness check off', Role::Peer, 'unchecked', $script, $store->servers),
            new Served('phpredis, liveness check on', Role::Peer, 'checked', $script, $store->servers),
            Served::baseline(''),
        ];
        $groups = array_chunk(Workload::keys(self::CLIENTS), self::CLIENTS_PER_ROUND);
        $flood = fn (int $requests) => Workload::shuffled(self::FLOODERS, intdiv($requests, count(self::FLOODERS)));

        $round = function (Served $side, Series $_, int $number) use ($site, $groups, $flood): Sample {
            // The flood is under way when timing starts.
            $site->send($side, $flood($number === 0 ? 600 : 100));
            $clients = Workload::shuffled([...$groups[$number % count($groups)], ...$flood(self::CLIENTS_PER_ROUND)]);

            return $site->time($side, $clients, array_fill_keys([200, 429], self::CLIENTS_PER_ROUND));
        };
        $series = $this->contest->longer()->interleave($sides, $round);

        return new Result('nginx and FPM, cost added, half of the requests a flood', $series, 2);
    }
}
