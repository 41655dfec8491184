<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Peer;

use Nyholm\Psr7\Response;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\MiddlewareInterface;
use Psr\Http\Server\RequestHandlerInterface;

/** The least that a middleware does: one array look-up, one script, three headers. */
final class PlainMiddleware implements MiddlewareInterface
{
    public function __construct(
        private readonly \Redis $redis,
        private readonly string $sha,
        private readonly array $rules,
    ) {
    }

    public function process(ServerRequestInterface $request, RequestHandlerInterface $handler): ResponseInterface
    {
        $route = $request->getMethod() . ' ' . $request->getUri()->getPath();
        $name = isset($this->rules[$route]) ? $route : 'default';
        [$limit, $period] = $this->rules[$name];
        $key = "rate_limit:$name:{$request->getServerParams()['REMOTE_ADDR']}";
        [$remaining, $milliseconds] = $this->redis->evalSha($this->sha, [$key, $limit, $period], 1);
        $reset = (string) \intdiv($milliseconds + 999, 1000);
        $response = $remaining >= 0 ? $handler->handle($request) : new Response(429, ['Retry-After' => $reset]);

        return $response
            ->withHeader('RateLimit-Limit', (string) $limit)
            ->withHeader('RateLimit-Remaining', (string) \max(0, $remaining))
            ->withHeader('RateLimit-Reset', $reset);
    }
}
