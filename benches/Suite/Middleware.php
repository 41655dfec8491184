<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use Nyholm\Psr7\ServerRequest;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Server\MiddlewareInterface;
use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\ClassMap;
use RateLimiter\Bench\Contest;
use RateLimiter\Bench\Handler;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\LuaLimiter;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Peer\PlainMiddleware;
use RateLimiter\Bench\PhpFile;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Served;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Site;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Http\RateLimitMiddleware;

/** What a middleware adds to a request under FPM, which loads its classes and builds it each time. */
final class Middleware extends Suite
{
    private const PEER = 'phpredis middleware';
    private const LIMIT = 100_000;

    public function rows(): iterable
    {
        foreach ([5, 500] as $rules) {
            yield "middleware/shm/$rules" => new Row(
                "Middleware on shared memory, $rules rules",
                fn () => $this->measure(Store::sharedMemory(), $rules),
                target: 5,
            );
            yield "middleware/redis/$rules" => new Row(
                "Middleware on Redis, $rules rules",
                fn () => $this->measure(Store::redis(), $rules),
                target: 1.05,
            );
        }
    }

    private function measure(Store $store, int $count): array
    {
        $redis = $store->server ? $store : Store::redis();
        [$port, $sha] = [$redis->server->port, Phpredis::fixed($redis)->sha];
        $patterns = [...array_map(fn ($number) => 'GET ' . self::path($number), range(0, $count - 2)), 'default'];
        $ours = fn (int $limit) => array_fill_keys($patterns, Algorithm::Fixed->limit($limit));
        $peers = fn (int $limit) => array_fill_keys($patterns, [$limit, Algorithm::Fixed->microseconds()]);

        // This also loads the classes for the map.
        Contest::compareAnswers(fn (int $limit) => [
            self::side($store, Ours::NAME, Role::Ours, new RateLimitMiddleware($store->limiter(), $ours($limit))),
            self::side($redis, self::PEER, Role::Peer, new PlainMiddleware(
                LuaLimiter::connect($port),
                $sha,
                $peers($limit),
            )),
        ]);
        $settings = PhpFile::of([
            'classes' => ClassMap::file(),
            'dsn' => $store->dsn,
            'port' => $port,
            'sha' => $sha,
            'ours' => PhpFile::of($ours(self::LIMIT)),
            'peers' => PhpFile::of($peers(self::LIMIT)),
        ]);
        $site = new Site(__DIR__ . '/../served/middleware.php');
        $client = fn ($number) => "203.0.113.$number " . self::path(37 * $number % $count);
        $clients = Workload::shuffled(array_map($client, range(0, 130)), 2);

        return $this->contest->longer()->interleave([
            new Served(Ours::NAME, Role::Ours, 'ours', $settings, $store->server),
            new Served(self::PEER, Role::Peer, 'peer', $settings, $redis->server),
            Served::baseline($settings),
        ], fn (Served $side) => $site->time($side, $clients, [200 => count($clients)]));
    }

    private static function path(int $number): string
    {
        return "/api/v1/resource-$number/items";
    }

    /** Makes one request in this process, for comparing answers. */
    private static function side(Store $store, string $name, Role $role, MiddlewareInterface $middleware): Side
    {
        $server = ['REMOTE_ADDR' => '198.51.100.1', 'SCRIPT_NAME' => '/index.php'];
        $request = new ServerRequest('GET', self::path(0), serverParams: $server);

        return $store->side($name, $role, function () use ($middleware, $request): array {
            $fields = self::fields($middleware->process($request, new Handler()));

            return [(int) $fields['allowed'], $fields];
        });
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
