<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Nyholm\Psr7\ServerRequest;
use Nyholm\Psr7\Uri;
use PHPUnit\Framework\TestCase;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use RateLimiter\Http\RateLimitMiddleware;
use RateLimiter\Tests\Support\FakeClock;

abstract class HttpTestCase extends TestCase
{
    protected FakeClock $clock;
    protected \RateLimiter $limiter;

    protected function setUp(): void
    {
        $this->clock = new FakeClock();
        $this->limiter = $this->clock->limiter();
    }

    /** @param string $line such as `POST /login`, or a path for a GET */
    public static function request(
        string $line = '/',
        string $from = '203.0.113.7',
        array $headers = [],
        mixed $body = null,
        mixed $user = null,
    ): ServerRequestInterface {
        [$method, $path] = array_pad(explode(' ', $line, 2), -2, 'GET');
        $request = new ServerRequest($method, (new Uri())->withPath($path), $headers, $body, '1.1', [
            'REMOTE_ADDR' => $from,
        ]);

        return $request->withAttribute('user', $user);
    }

    public static function post(string $path, array $fields, string $from = '203.0.113.7'): ServerRequestInterface
    {
        return self::request("POST $path", $from, ['Content-Type' => 'application/json'], json_encode($fields));
    }

    protected function middleware(mixed ...$arguments): RateLimitMiddleware
    {
        return new RateLimitMiddleware($this->limiter, ...$arguments);
    }

    protected static function send(
        RateLimitMiddleware $middleware,
        string|ServerRequestInterface $request = '/',
        int|\Closure $answer = 200,
    ): ResponseInterface {
        return $middleware->process(is_string($request) ? self::request($request) : $request, new Handler($answer));
    }

    protected static function statuses(RateLimitMiddleware $middleware, array $requests, int $answer = 200): array
    {
        return array_map(fn ($request) => self::send($middleware, $request, $answer)->getStatusCode(), $requests);
    }

    /** How many of that many requests reach the handler. */
    protected static function admitted(
        RateLimitMiddleware $middleware,
        string|ServerRequestInterface $request,
        int $times,
        int $answer = 200,
    ): int {
        return count(array_keys(self::statuses($middleware, array_fill(0, $times, $request), $answer), $answer));
    }

    /** The client that a request is counted as. */
    protected function clientOf(ServerRequestInterface $request, mixed $by = 'client', mixed ...$arguments): string
    {
        $records = new Records();
        $rules = ['default' => ['limit' => '1000/minute', 'by' => $by]];
        self::send($this->middleware($rules, ...$arguments, logger: $records), $request);

        return $records->at('debug')[0]['client'];
    }

    protected static function hashOf(string $text): string
    {
        return substr(hash('sha256', $text), 0, 32);
    }

    protected static function assertThrows(string $class, string $message, \Closure $action): void
    {
        try {
            $action();
        } catch (\Throwable $error) {
            self::assertInstanceOf($class, $error, (string) $error);
            self::assertStringContainsString($message, $error->getMessage());

            return;
        }
        self::fail("Expected $class: $message");
    }
}
