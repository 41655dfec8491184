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
    public readonly string $sha;
    private readonly string $name;

    public function __construct(private readonly Store $store, private readonly Algorithm $algorithm, string $script)
    {
        $this->sha = $store->server->call('SCRIPT', 'LOAD', file_get_contents(__DIR__ . "/lua/$script.lua"));
        $this->name = 'phpredis' . ($algorithm === Algorithm::Sliding ? ', ' . strtr($script, '-', ' ') : '');
    }

    /** @return list<self> one for each script that runs the algorithm */
    public static function all(Store $store, Algorithm $algorithm): array
    {
        $scripts = $algorithm === Algorithm::Sliding ? ['list', 'sorted-set'] : [$algorithm->value];

        return array_map(fn ($script) => new self($store, $algorithm, $script), $scripts);
    }

    public static function fixed(Store $store): self
    {
        return self::all($store, Algorithm::Fixed)[0];
    }

    /** The floor: a round trip that does nothing. */
    public static function ping(Store $store): Side
    {
        $redis = LuaLimiter::connect($store->server->port);

        return $store->side('a bare PING', Role::Reference, static function (array $keys) use ($redis): array {
            foreach ($keys as $_) {
                $redis->ping();
            }

            return [0, null];
        });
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

    private function limiter(int $limit, int $hours = 1): LuaLimiter
    {
        // Not from the pool, which a forked worker would share with its parent.
        $redis = new \Redis();
        $redis->connect('127.0.0.1', $this->store->server->port);
        $prefix = $hours === 1 ? 'rate_limit:' : "rate_limit:$hours:";

        return new LuaLimiter($redis, $this->sha, $limit, $this->algorithm->microseconds($hours), $prefix);
    }

    private function side(\Closure $run): Side
    {
        return $this->store->side($this->name, Role::Peer, $run);
    }
}
