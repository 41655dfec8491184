<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Nyholm\Psr7\Factory\Psr17Factory;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

final class ExamplesTest extends HttpTestCase
{
    private const PAGE = 'docs/middleware.md';
    private const ROOT = __DIR__ . '/../../..';

    #[DataProviderExternal(Stores::class, 'real')]
    public function testTheDemoAdmitsExactlyItsLimitOverTwoPools(string $store): void
    {
        $env = ['RATELIMITER_DSN' => Stores::dsn($store)];
        $server = Nginx::serve(self::ROOT . '/php/examples/demo/index.php', $env, pools: 2);

        self::assertSame([200 => 5, 429 => 95], HttpClient::statuses($server->url(), 100));
        self::assertSame(200, HttpClient::send($server->url('/health'))->status);
    }

    public function testThePlainFrontController(): void
    {
        $script = self::ROOT . '/php/examples/plain/index.php';
        $server = Nginx::serve($script, ['RATELIMITER_DSN' => Stores::dsn('shm')]);

        self::assertStringContainsString(Docs::code(self::PAGE, 'With no framework'), file_get_contents($script));
        self::assertSame('99', HttpClient::send($server->url())->headers['ratelimit-remaining']);
        self::assertSame([200 => 99, 429 => 11], HttpClient::statuses($server->url(), 110));
        $denial = HttpClient::send($server->url());
        self::assertSame("Too Many Requests\n", $denial->body);
        self::assertArrayHasKey('retry-after', $denial->headers);
    }

    public function testTheFirstExample(): void
    {
        ['middleware' => $middleware] = Docs::run(self::PAGE, 'The PSR-15 middleware', replace: [
            'shm://myapp' => Stores::dsn('shm'),
        ]);

        self::assertSame(60, self::admitted($middleware, '/api/v1/users', 70));
        self::assertSame(40, self::admitted($middleware, '/api/export/1', 70));
        self::assertSame(5, self::admitted($middleware, self::post('/login', ['email' => 'a']), 9, 401));
    }

    public function testRulesInAFile(): void
    {
        preg_match('/```json\n(.*?)```/s', file_get_contents(self::ROOT . '/' . self::PAGE), $json);
        ['middleware' => $middleware] = Docs::run(self::PAGE, 'Rules in a file', ['limiter' => $this->limiter], [
            '/etc/myapp/limits.json' => TempDir::file('limits.json', $json[1]),
        ]);

        self::assertSame(100, self::admitted($middleware, '/api/users', 101));
    }

    public function testInsideCorsPreflightsAreFreeAndABrowserCanReadADenial(): void
    {
        ['cors' => $cors] = Docs::run(self::PAGE, 'CORS', ['responseFactory' => new Psr17Factory()]);
        $limited = new Handler(fn ($request) => self::send($this->middleware('1/minute'), $request));
        $origin = ['Origin' => 'https://app.example.com'];
        $preflight = self::request('OPTIONS /', headers: $origin + ['Access-Control-Request-Method' => 'POST']);
        $post = self::request('POST /', headers: $origin);
        $responses = array_map(fn ($request) => $cors($request, $limited), [$preflight, $post, $preflight, $post]);

        self::assertSame([204, 200, 204, 429], array_map(fn ($response) => $response->getStatusCode(), $responses));
        self::assertSame($origin['Origin'], $responses[3]->getHeaderLine('Access-Control-Allow-Origin'));
        self::assertEqualsCanonicalizing(
            preg_grep('/^(Retry|RateLimit)/', array_keys($responses[3]->getHeaders())),
            explode(', ', $responses[3]->getHeaderLine('Access-Control-Expose-Headers')),
        );

        $exempting = $this->middleware(['OPTIONS /*' => null, 'default' => '1/minute']);
        self::assertSame([200, 200, 200, 429], self::statuses($exempting, [$preflight, $post, $preflight, $post]));
    }

    public function testOutsideHttp(): void
    {
        ['decision' => $decision] = Docs::run(self::PAGE, 'Outside HTTP', ['limiter' => $this->limiter]);

        self::assertSame(999, $decision->remaining);
        self::assertSame(1000, $this->limiter->peek('/api/*|user:42', '1000/minute')->remaining);
    }
}
