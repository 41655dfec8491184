<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use Nyholm\Psr7\Response;
use Nyholm\Psr7\ServerRequest;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\RequestHandlerInterface;
use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\LuaLimiter;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Peer\PlainMiddleware;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Routes;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Http\RateLimitMiddleware;
use RateLimiter\Rules;

/** The client and the middleware are built for each request. The handler returns a response that it already has. */
final class Middleware extends Suite implements RequestHandlerInterface
{
    private Response $response;
    /** @var array<string, ServerRequest> by a workload's key: each has an address and a path of its own */
    private array $requests;

    public function rows(): iterable
    {
        foreach (['redis' => 1, 'shm' => 5] as $store => $target) {
            foreach ([5, 500] as $count) {
                yield "middleware/$store/$count" => fn () => $this->measure($store === 'redis', $count, $target);
            }
        }
    }

    public function handle(ServerRequestInterface $request): ResponseInterface
    {
        return $this->response;
    }

    private function measure(bool $onRedis, int $count, int $target): Result
    {
        $work = Workload::spread(130, 240, 15);
        $this->response = new Response();
        foreach (['user:1', ...$work->distinct] as $number => $key) {
            $this->requests[$key] = new ServerRequest('GET', Routes::path(37 * $number % $count), serverParams: [
                'REMOTE_ADDR' => "203.0.113.$number",
                'SCRIPT_NAME' => '/index.php',
            ]);
        }
        $redis = Store::redis();
        $store = $onRedis ? $redis : Store::sharedMemory();
        $series = $this->contest->run(fn (int $limit) => [
            $this->ours($store, require Routes::file(Routes::ours($count, $limit))),
            ...$this->peers($redis, require Routes::file(Routes::peers($count, $limit))),
        ], $work);

        return new Result("$store->label, PSR-15 middleware, $count rules", $series, $target);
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
        return function (array $keys) use ($build): array {
            $allowed = 0;
            foreach ($keys as $key) {
                $response = $build()->process($this->requests[$key], $this);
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
