<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Meter;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\ApcuCounter;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\RedisSides;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Series;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;

/** The store is filled once. Each round then hits other keys than the last, scattered over it. */
final class Keys extends Suite
{
    private const LIMIT = 1000;
    /** A prime, so that steps of this length visit every key before any comes again. */
    private const STRIDE = 611_953;

    public function rows(): iterable
    {
        foreach ([1000, 10_000, 100_000, 1_000_000] as $keys) {
            yield "keys/$keys" => fn () => $this->measure($keys);
        }
    }

    private function measure(int $keys): Result
    {
        [$fixed, $sliding] = [Algorithm::Fixed->limit(self::LIMIT), Algorithm::Sliding->limit(self::LIMIT)];
        $size = $keys > 100_000 ? '384M' : '48M';
        $redis = Store::redis();
        $peer = Phpredis::all(Store::redis(), Algorithm::Fixed)[0];
        $local = [
            Ours::consume(Store::sharedMemory($size), $fixed)->with(name: 'Shared memory'),
            Ours::consume(Store::sharedMemory($size), $sliding)->with(name: 'Shared memory, sliding'),
            ApcuCounter::side(self::LIMIT)->with(role: Role::Reference),
        ];
        $loaders = [
            ...$local,
            Ours::each($redis, $fixed, RedisSides::BATCH),
            $peer->pipeline(self::LIMIT, RedisSides::BATCH),
        ];
        $all = Workload::keys($keys);
        foreach ($loaders as $loader) {
            WrongAnswer::unless($keys, ($loader->run)($all)[0], "$loader->name, for the hits allowed,");
        }

        $sides = [
            ...$local,
            Ours::consume($redis, $fixed)->with(name: 'Redis'),
            $peer->consume(self::LIMIT)->with(role: Role::Reference),
        ];
        $round = function (Side $side, Series $_, int $number) use ($keys) {
            $hits = $side->servers ? 1500 : 30_000;
            $steps = range($number * $hits, ($number + 1) * $hits - 1);
            $timed = array_map(fn ($step) => Workload::key($step * self::STRIDE % $keys), $steps);
            $meter = new Meter($side->servers);
            [$allowed, $last] = ($side->run)($timed);
            $sample = $meter->stop($hits);
            $right = [$hits, self::LIMIT - 2 - intdiv(end($steps), $keys)];
            WrongAnswer::unless($right, [$allowed, $side->fieldsOf($last)['remaining']], $side->name);

            return $sample;
        };

        return new Result(number_format($keys), $this->contest->shorter()->interleave($sides, $round));
    }
}
