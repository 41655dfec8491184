<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Meter;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;

/**
 * Each call of the API at a small and a large size. A case takes a limiter, a size and about how many calls are
 * wanted; it prepares the store, and gives the arguments and a function that makes one call and says if it was right.
 */
final class Verbs extends Suite
{
    private int $nextKey = 0;

    public function rows(): iterable
    {
        foreach ($this->cases() as $name => [$title, $sizes, $case]) {
            foreach (array_combine(['small', 'large'], $sizes) as $label => $size) {
                yield "verbs/$name/$label"
                    => fn () => $this->measure(sprintf($title, number_format($size)), $case, $size);
            }
        }
    }

    private function cases(): iterable
    {
        $sliding = Algorithm::Sliding->limit(...);
        $consume = fn ($limiter, $limit) => fn ($key) => $limiter->consume($key, $limit)->allowed;
        $cases = [
            'consume' => ['`consume`', $sliding, $consume],
            'approximate' => ['`consume`, approximate', Algorithm::Approximate->limit(...), $consume],
            'calendar' => ['`consume`, calendar month', fn ($size) => "$size/month from 15 Europe/Berlin", $consume],
            'penalty' => ['`consume`, with a penalty', fn ($size) => "$size/hour penalty 2h", $consume],
            'peek' => ['`peek`', $sliding, fn ($limiter, $limit) => fn ($key) => $limiter->peek($key, $limit)->allowed],
            'reserve' => ['`reserve`, leaky bucket', Algorithm::Queue->limit(...), fn ($limiter, $limit)
                => fn ($key) => $limiter->reserve($key, $limit, 1e6)->delay > 0],
            'wait' => ['`wait`, with room', $sliding, fn ($limiter, $limit)
                => fn ($key) => $limiter->wait($key, $limit, 1.0)->allowed],
            'adjust' => ['`adjust` by -1', $sliding, fn ($limiter, $limit)
                => fn ($key) => $limiter->adjust($key, $limit, -1)->allowed],
            'check' => ['`check`', $sliding, fn ($limiter, $_, $size)
                => fn ($key) => $limiter->check($key, $size, Algorithm::PERIOD)['allowed']],
            'hit' => ['`hit`', Algorithm::Fixed->limit(...), fn ($limiter, $_, $size)
                => fn ($key) => $limiter->hit($key, $size, Algorithm::PERIOD)['allowed']],
            'block' => ['`block`', $sliding, fn ($limiter, $limit)
                => fn ($key) => $limiter->block($key, $limit, 60) === null],
        ];
        foreach ($cases as $name => [$title, $text, $call]) {
            yield $name => ["$title, limit %s", [20, 1000], fn ($limiter, $size, $calls) => [
                Workload::shuffled($this->fill($limiter, $text($size), $size, $calls)['keys'], $size / 10),
                $call($limiter, $text($size), $size),
            ]];
        }
        yield 'reset' => ['`reset`, limit %s', [20, 1000], function ($limiter, $size, $calls) use ($sliding) {
            $limit = $sliding($size);
            $keys = $this->fill($limiter, $limit, $size, $calls)['keys'];

            return [$keys, fn ($key) => $limiter->reset($key, $limit) === null];
        }];
        foreach (['settle' => 2, 'refund' => 0] as $name => $cost) {
            yield $name => ["`$name` of the oldest hit, limit %s", [20, 1000], fn ($limiter, $size, $calls) => [
                $this->fill($limiter, $sliding($size), $size, $calls)['oldest'],
                $cost === 0 ? fn ($decision) => $decision->refund() : fn ($decision) => $decision->settle($cost),
            ]];
        }
        yield 'acquire' => ['`acquire` and `release`, %s permits', [2, 1000], function ($limiter, $size, $calls) {
            [$key] = $this->hold($limiter, $size);

            return [range(1, $calls), function () use ($limiter, $key, $size) {
                $permit = $limiter->acquire($key, $size);
                $permit?->release();

                return $permit !== null;
            }];
        }];
        yield 'renew' => ['`renew`, %s permits', [2, 1000], fn ($limiter, $size, $calls) => [
            array_fill(0, $calls, $this->hold($limiter, $size)[1]),
            fn ($permit) => $permit->renew(),
        ]];
        yield 'consumeAll' => ['`consumeAll` with costs by key, %s keys', [2, 32], function ($limiter, $size, $calls) {
            $keys = $this->newKeys($size);
            [$limits, $costs] = [array_fill_keys($keys, '50000/hour fixed'), array_fill_keys($keys, 3)];

            return [range(1, $calls), fn () => $limiter->consumeAll($limits, $costs)->allowed];
        }];
        yield 'consumeEach' => ['`consumeEach`, %s keys', [10, 10_000], function ($limiter, $size, $calls) {
            $keys = Workload::keys($size);

            return [
                range(1, max(1, intdiv(10 * $calls, $size))),
                fn () => $limiter->consumeEach($keys, '5000000/hour fixed')[$size - 1]->allowed,
            ];
        }];
    }

    /** New keys that have used nine tenths of their limit, hit by hit, and the decisions of the first tenth. */
    private function fill(\RateLimiter $limiter, string $limit, int $size, int $calls): array
    {
        $keys = $this->newKeys(intdiv(10 * $calls, $size));
        $decisions = [];
        for ($hit = 0; $hit < $size * 0.9; $hit++) {
            foreach ($keys as $key) {
                $decisions[] = $limiter->reserve($key, $limit, 1e6);
            }
        }

        return ['keys' => $keys, 'oldest' => array_slice($decisions, 0, $calls)];
    }

    /** A new key with all but one of its permits held, and one of those. */
    private function hold(\RateLimiter $limiter, int $size): array
    {
        [$key] = $this->newKeys(1);
        $permits = array_map(fn () => $limiter->acquire($key, $size), range(1, $size - 1));

        return [$key, $permits[intdiv($size - 1, 2)]];
    }

    private function newKeys(int $count): array
    {
        return array_map(fn () => Workload::key($this->nextKey++), range(1, $count));
    }

    private function measure(string $title, \Closure $case, int $size): Result
    {
        $sides = array_map(
            fn ($store) => (object) ['name' => $store->label, 'role' => Role::Ours, 'store' => $store],
            [Store::sharedMemory(), Store::redis()],
        );
        $round = function (object $side) use ($title, $case, $size): Sample {
            [$arguments, $call] = $case($side->store->limiter(), $size, $side->store->servers ? 200 : 2000);

            return self::timeCalls("$title on $side->name", $arguments, $call, $side->store->servers);
        };

        return new Result($title, $this->contest->shorter()->interleave($sides, $round));
    }

    /** Times a function on each argument. Every call must return true. */
    public static function timeCalls(string $what, array $arguments, \Closure $call, array $servers = []): Sample
    {
        $right = 0;
        $meter = new Meter($servers);
        foreach ($arguments as $argument) {
            $right += (int) $call($argument);
        }
        $sample = $meter->stop(count($arguments));
        WrongAnswer::unless(count($arguments), $right, "$what, for the calls that succeeded,");

        return $sample;
    }
}
