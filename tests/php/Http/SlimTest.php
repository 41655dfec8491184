<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use GuzzleHttp\Psr7\HttpFactory;
use Nyholm\Psr7\Factory\Psr17Factory;
use PHPUnit\Framework\Attributes\DataProvider;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Stores;
use Slim\App;
use Slim\Psr7\Factory\ResponseFactory;
use Slim\Psr7\Factory\ServerRequestFactory;

final class SlimTest extends HttpTestCase
{
    protected function setUp(): void
    {
        if (!class_exists(\Slim\Factory\AppFactory::class)) {
            // All that can be done with the page's examples here is to parse them.
            foreach (['On the app', 'On a group or a route'] as $heading) {
                token_get_all('<?php ' . Docs::code('docs/slim.md', $heading), TOKEN_PARSE);
            }
            self::markTestSkipped('Slim 4 is not installed. `composer install` brings it.');
        }
        parent::setUp();
    }

    public static function factories(): array
    {
        return [
            'Nyholm' => [new Psr17Factory(), new Psr17Factory()],
            'Guzzle' => [new HttpFactory(), new HttpFactory()],
            'Slim' => [new ServerRequestFactory(), new ResponseFactory()],
        ];
    }

    #[DataProvider('factories')]
    public function testOnTheAppAGroupAndARoute($requests, $responses): void
    {
        $app = new App($responses);
        $ok = fn ($request, $response) => $response;
        Docs::run('docs/slim.md', 'On a group or a route', [
            'app' => $app, 'limiter' => $this->limiter, 'listUsers' => $ok, 'report' => $ok,
        ]);
        $app->post('/login', fn ($request, $response) => $response->withHeader('Got', $request->getParsedBody()['to']));
        $app->addBodyParsingMiddleware();
        $rules = ['/login' => ['limit' => '1/minute', 'by' => 'input:to'], 'default' => '10/minute'];
        $app->add($this->middleware($rules, responseFactory: $responses));
        $send = function ($method, $path, $header = 'RateLimit-Remaining') use ($app, $requests) {
            $request = $requests->createServerRequest($method, "http://app.test$path", ['REMOTE_ADDR' => '192.0.2.1']);
            $request->getBody()->write('{"to": "ann"}');
            $response = $app->handle($request->withHeader('Content-Type', 'application/json'));

            return "{$response->getStatusCode()} {$response->getHeaderLine($header)}";
        };

        self::assertSame('200 9', $send('GET', '/api/users'));
        self::assertSame(['200 1', '200 0', '429 0'], array_map(fn () => $send('GET', '/report'), [1, 2, 3]));
        self::assertSame('200 ann', $send('POST', '/login', 'Got'));
        self::assertSame('429 60', $send('POST', '/%6cogin', 'Retry-After'));
    }

    public function testTheDocumentedApp(): void
    {
        $app = Docs::run('docs/slim.md', 'On the app', replace: ['shm://myapp' => Stores::dsn('shm')])['app'];
        $app->post('/login', fn ($request, $response) => $response);
        $statuses = array_map(fn () => $app->handle(self::request('POST /login'))->getStatusCode(), range(1, 6));

        self::assertSame([200, 200, 200, 200, 200, 429], $statuses);
    }

    public function testTheExampleAppBehindNginx(): void
    {
        $server = Nginx::serve(__DIR__ . '/../../../php/examples/slim/index.php', [
            'RATELIMITER_DSN' => Stores::dsn('shm'),
        ]);
        $login = fn ($password) => [
            'url' => $server->url('/login'),
            'method' => 'POST',
            'headers' => ['Content-Type' => 'application/json'],
            'body' => json_encode(['email' => 'ann@example.com', 'password' => $password]),
        ];

        self::assertSame([200 => 2, 429 => 3], HttpClient::statuses($server->url('/report'), 5));
        self::assertSame([200 => 3, 429 => 2], HttpClient::statuses($server->url('/api/users'), 5));
        self::assertSame([200 => 8], HttpClient::statuses($login('example'), 8, 1));
        self::assertSame([401 => 5, 429 => 3], HttpClient::statuses($login('wrong'), 8));
    }
}
