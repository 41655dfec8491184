<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Peer;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Store;

/** The sides that phpredis runs with one script. */
final class Phpredis
{
    public const LIVENESS = 'redis.pconnect.echo_check_liveness';

    public readonly string $sha;
    private readonly string $name;

    public function __construct(private readonly Store $store, private readonly Algorithm $algorithm, string $script)
    {
        $this->sha = $store->servers[0]->call('SCRIPT', 'LOAD', file_get_contents(__DIR__ . "/lua/$script.lua"));
        $this->name = 'phpredis' . ($algorithm === Algorithm::Sliding ? ', ' . strtr($script, '-', ' ') : '');
    }

    /** @return list<self> one for each script that runs the algorithm */
    public static function all(Store $store, Algorithm $algorithm): array
    {
        return array_map(fn ($script) => new self($store, $algorithm, $script), match ($algorithm) {
            Algorithm::Sliding => ['list', 'sorted-set'],
            Algorithm::Queue => ['bucket'],
            default => [$algorithm->value],
        });
    }

    /** The floor: a round trip that does nothing. */
    public static function ping(Store $store): Side
    {
        $redis = LuaLimiter::connect($store->port);

        return $store->side('a bare PING', Role::Reference, static function (array $keys) use ($redis): array {
            foreach ($keys as $_) {
                $redis->ping();
            }

            return [0, null];
        })->with(bytes: null);
    }

    public function consume(int $limit): Side
    {
        return $this->side(Loop::over($this->limiter($limit)));
    }

    /** One call for each window, stopping at a denial. */
    public function consumeSeveral(array $limitsByHours): Side
    {
        $limiters = array_map($this->limiter(...), $limitsByHours, array_keys($limitsByHours));

        return $this->side(static function (array $keys) use ($limiters): array {
            $allowed = 0;
            foreach ($keys as $key) {
                $tightest = null;
                foreach ($limiters as $limiter) {
                    $answer = $limiter->consume($key);
                    if (!$answer['allowed']) {
                        $tightest = $answer;
                        break;
                    }
                    if ($tightest === null || $answer['remaining'] < $tightest['remaining']) {
                        $tightest = $answer;
                    }
                }
                $allowed += (int) $tightest['allowed'];
            }

            return [$allowed, $tightest];
        });
    }

    public function pipeline(int $limit, int $batch): Side
    {
        $limiter = $this->limiter($limit);

        return $this->side(static function (array $keys) use ($limiter, $batch): array {
            $allowed = 0;
            foreach (array_chunk($keys, $batch) as $chunk) {
                foreach ($limiter->consumeEach($chunk) as $answer) {
                    $allowed += (int) $answer['allowed'];
                }
            }

            return [$allowed, $answer];
        });
    }

    /** @return list<Side> `pconnect` and a decision, as each request makes */
    public function constructing(int $limit): array
    {
        [$port, $sha, $time] = [$this->store->port, $this->sha, $this->algorithm->microseconds()];

        return self::withAndWithoutLivenessCheck($this->side(
            static function (array $keys) use ($port, $sha, $limit, $time): array {
                $allowed = 0;
                foreach ($keys as $key) {
                    $answer = (new LuaLimiter(LuaLimiter::connect($port), $sha, $limit, $time))->consume($key);
                    $allowed += (int) $answer['allowed'];
                }

                return [$allowed, $answer];
            },
        ));
    }

    /** @return list<Side> By default `pconnect` sends an ECHO down a pooled connection. */
    public static function withAndWithoutLivenessCheck(Side $side): array
    {
        return array_map(fn ($check) => $side->with(
            name: "$side->name, liveness check " . ($check ? 'on' : 'off'),
            clear: static function (array $keys) use ($side, $check): void {
                ini_set(self::LIVENESS, $check);
                ($side->clear)($keys);
            },
        ), [0, 1]);
    }

    public function limiter(int $limit, int $hours = 1): LuaLimiter
    {
        // Not from the pool, which a forked worker would share with its parent.
        $redis = new \Redis();
        $redis->connect('127.0.0.1', $this->store->port);
        $prefix = $hours === 1 ? 'rate_limit:' : "rate_limit:$hours:";

        return new LuaLimiter($redis, $this->sha, $limit, $this->algorithm->microseconds($hours), $prefix);
    }

    private function side(\Closure $run): Side
    {
        return $this->store->side($this->name, Role::Peer, $run);
    }
}
