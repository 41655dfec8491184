<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use Nyholm\Psr7\ServerRequest;
use Psr\Http\Message\ResponseInterface;
use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\ClassMap;
use RateLimiter\Bench\Contest;
use RateLimiter\Bench\Handler;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\LuaLimiter;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Peer\PlainMiddleware;
use RateLimiter\Bench\PhpFile;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Routes;
use RateLimiter\Bench\Served;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Site;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Http\RateLimitMiddleware;
use RateLimiter\Rules;

/** The client and the middleware are built for each request. */
final class Middleware extends Suite
{
    /** @var array<string, ServerRequest> by a workload's key: each has an address and a path of its own */
    private array $requests;

    public function rows(): iterable
    {
        foreach (['loop', 'fpm'] as $where) {
            foreach (['redis' => 1, 'shm' => 5] as $name => $target) {
                foreach ([5, 500] as $count) {
                    yield "middleware/$where/$name/$count" => fn () => $this->measure($where, $name, $count, $target);
                }
            }
        }
        yield 'distance/core/middleware' => function () {
            $redis = $this->redisOnAnotherCore();

            return new Result('On another core, middleware, 5 rules, under FPM', $this->underFpm($redis, $redis, 5));
        };
    }

    private function measure(string $where, string $storeName, int $count, int $target): Result
    {
        $redis = Store::redis();
        $store = $storeName === 'redis' ? $redis : Store::sharedMemory();
        $title = "$store->label, middleware, $count rules";

        return $where === 'fpm'
            ? new Result("$title, under FPM", $this->underFpm($store, $redis, $count), $target)
            : new Result("$title, in a loop", $this->inLoop($store, $redis, $count, $this->contest), $target);
    }

    private function inLoop(Store $store, Store $redis, int $count, Contest $contest): array
    {
        $work = Workload::spread(130, 240, 15);
        foreach (['user:1', ...$work->distinct] as $number => $key) {
            $this->requests[$key] = new ServerRequest('GET', Routes::path(37 * $number % $count), serverParams: [
                'REMOTE_ADDR' => "203.0.113.$number",
                'SCRIPT_NAME' => '/index.php',
            ]);
        }

        return $contest->run(fn (int $limit) => [
            $this->ours($store, require PhpFile::of(Routes::ours($count, $limit))),
            ...$this->peers($redis, require PhpFile::of(Routes::peers($count, $limit))),
        ], $work);
    }

    /** What a loop pays once, each request pays here: loading classes, and recognising the rules. */
    private function underFpm(Store $store, Store $redis, int $count): array
    {
        // This checks the answers, and loads the classes for the map.
        $this->inLoop($store, $redis, $count, new Contest(0));
        $settings = PhpFile::of([
            'classes' => ClassMap::file(),
            'dsn' => $store->dsn,
            'port' => $redis->port,
            'sha' => Phpredis::all($redis, Algorithm::Fixed)[0]->sha,
            'ours' => PhpFile::of(Routes::ours($count, 100_000)),
            'peers' => PhpFile::of(Routes::peers($count, 100_000)),
        ]);
        $site = new Site(__DIR__ . '/../served/middleware.php');
        $clients = Workload::shuffled(array_values(array_map(
            fn ($request) => "{$request->getServerParams()['REMOTE_ADDR']} {$request->getUri()->getPath()}",
            $this->requests,
        )), 2);

        return $this->contest->longer()->interleave([
            new Served(Ours::NAME, Role::Ours, 'ours', $settings, $store->servers),
            new Served('phpredis middleware, liveness check off', Role::Peer, 'unchecked', $settings, $redis->servers),
            new Served('phpredis middleware, liveness check on', Role::Peer, 'checked', $settings, $redis->servers),
            Served::baseline($settings),
        ], fn (Served $side) => $site->time($side, $clients, [200 => count($clients)]));
    }

    private function ours(Store $store, array $rules): Side
    {
        $dsn = $store->dsn;
        $run = $this->loop(static fn () => new RateLimitMiddleware(new \RateLimiter($dsn), $rules));
        $clear = function (array $keys) use ($store, $rules): void {
            $store->flush();
            [$limiter, $parsed] = [$store->limiter(), new Rules($rules)];
            foreach ($keys as $key) {
                $address = $this->requests[$key]->getServerParams()['REMOTE_ADDR'];
                $limits = $parsed->limitsFor('GET', $this->requests[$key]->getUri()->getPath(), $address);
                array_map($limiter->reset(...), array_keys($limits), $limits);
            }
        };

        return $store->side(Ours::NAME, Role::Ours, $run)->with(clear: $clear, fields: self::fields(...));
    }

    private function peers(Store $store, array $rules): array
    {
        [$port, $sha] = [$store->port, Phpredis::all($store, Algorithm::Fixed)[0]->sha];
        $run = $this->loop(static fn () => new PlainMiddleware(LuaLimiter::connect($port), $sha, $rules));

        return Phpredis::withAndWithoutLivenessCheck(
            $store->side('phpredis middleware', Role::Peer, $run)->with(fields: self::fields(...)),
        );
    }

    private function loop(\Closure $build): \Closure
    {
        $handler = new Handler();

        return function (array $keys) use ($build, $handler): array {
            $allowed = 0;
            foreach ($keys as $key) {
                $response = $build()->process($this->requests[$key], $handler);
                $allowed += (int) ($response->getStatusCode() === 200);
            }

            return [$allowed, $response];
        };
    }

    private static function fields(ResponseInterface $response): array
    {
        $number = fn ($header) => $response->hasHeader($header) ? (int) $response->getHeaderLine($header) : null;

        return [
            'allowed' => $response->getStatusCode() === 200,
            'remaining' => $number('RateLimit-Remaining'),
            'reset' => $number('RateLimit-Reset'),
            'retryAfter' => $number('Retry-After'),
        ];
    }
}
