<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Illuminate\Contracts\Http\Kernel;
use Illuminate\Http\Middleware\HandleCors;
use Illuminate\Http\Request;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Laravel\RateLimitAdapter;
use RateLimiter\Tests\Laravel\LaravelTestCase;

final class LaravelCorsTest extends LaravelTestCase
{
    #[TestWith([RateLimitAdapter::class])]
    #[TestWith(['throttle:1,1'])]
    public function testPreflightsAreFreeAndABrowserCanReadADenial(string $limiter): void
    {
        $this->bootFrozen([
            'ratelimiter' => ['middleware' => ['rules' => '1/minute']],
            'cors' => [
                'paths' => ['*'],
                'allowed_origins' => ['*'],
                'allowed_methods' => ['*'],
                'exposed_headers' => ['Retry-After'],
            ],
        ]);
        $this->app->make(Kernel::class)->pushMiddleware(HandleCors::class);
        $this->route('/api', $limiter);
        $server = ['HTTP_ORIGIN' => 'https://app.example.com', 'HTTP_ACCESS_CONTROL_REQUEST_METHOD' => 'POST'];
        $send = fn ($method) => $this->send(Request::create('/api', $method, server: $server));
        $responses = array_map($send, ['OPTIONS', 'POST', 'OPTIONS', 'POST']);

        self::assertSame([204, 200, 204, 429], array_map(fn ($response) => $response->getStatusCode(), $responses));
        self::assertSame('*', $responses[3]->headers->get('Access-Control-Allow-Origin'));
        self::assertSame('Retry-After', $responses[3]->headers->get('Access-Control-Expose-Headers'));
    }
}
