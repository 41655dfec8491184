<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use GuzzleHttp\Psr7\HttpFactory;
use Nyholm\Psr7\Response;
use RateLimiter\Decision;
use RateLimiter\Tests\Support\FakeClock;

final class ResponseTest extends HttpTestCase
{
    public function testTheHeaderStyles(): void
    {
        $reset = (string) (FakeClock::START + 60);
        foreach (
            [
                'ratelimit' => ['RateLimit-Limit' => '5', 'RateLimit-Remaining' => '4', 'RateLimit-Reset' => '60'],
                'x-ratelimit' => [
                    'X-RateLimit-Limit' => '5', 'X-RateLimit-Remaining' => '4', 'X-RateLimit-Reset' => $reset,
                ],
                'draft-10' => ['RateLimit-Policy' => '"api";q=5;w=60', 'RateLimit' => '"api";r=4;t=60'],
                'none' => [],
            ] as $style => $expected
        ) {
            $response = self::send($this->middleware('5/minute as api', headers: $style, name: $style));
            self::assertEquals($expected, array_map(implode(...), $response->getHeaders()));
        }
    }

    public function testDraft10NamesWhatIsNotCountedInRequests(): void
    {
        $middleware = $this->middleware([
            '/*' => '9/minute as calls',
            '/upload' => ['limit' => '10/hour as bytes', 'cost' => 'content-length'],
            '/export' => ['concurrency' => 1],
        ], headers: 'draft-10');
        foreach ([200, 429] as $status) {
            $upload = self::send($middleware, self::request('PUT /upload', body: 'six by'));
            self::assertSame($status, $upload->getStatusCode());
            self::assertSame(
                '"calls";q=9;w=60, "bytes";q=10;qu="content-bytes";w=3600',
                $upload->getHeaderLine('RateLimit-Policy'),
            );
        }
        self::send($middleware, '/export', function () use ($middleware, &$second) {
            $second = self::send($middleware, '/export');

            return 200;
        });

        self::assertSame('"concurrency";q=1;qu="concurrent-requests"', $second->getHeaderLine('RateLimit-Policy'));
    }

    public function testTheHandlerGetsTheDecision(): void
    {
        $this->middleware('5/minute')->process(self::request(), $handler = new Handler());

        self::assertSame(4, $handler->request->getAttribute(Decision::class)->remaining);
    }

    public function testADenialIsAProblem(): void
    {
        $middleware = $this->middleware('1/minute', headers: 'none');
        self::send($middleware);
        $this->clock->advance(18);
        $response = self::send($middleware, answer: fn () => self::fail('The handler ran.'));

        self::assertSame(429, $response->getStatusCode());
        self::assertEquals(
            ['Content-Type' => ['application/problem+json'], 'Cache-Control' => ['no-store'], 'Retry-After' => ['42']],
            $response->getHeaders(),
        );
        self::assertStringContainsString(
            "\n\n{$response->getBody()->getContents()}\n",
            file_get_contents(__DIR__ . '/../../../docs/middleware.md'),
        );
    }

    public function testWhatCanNeverPassHasNoRetryAfter(): void
    {
        $response = self::send($this->middleware('0/minute as closed', headers: 'draft-10'));
        $problem = json_decode((string) $response->getBody(), true);

        self::assertFalse($response->hasHeader('Retry-After'));
        self::assertSame([429, null], [$problem['status'], $problem['retry_after']]);
        self::assertSame(['closed'], $problem['violated-policies']);
        self::assertStringEndsWith('#quota-exceeded', $problem['type']);
    }

    public function testTheAppMayBuildTheDenial(): void
    {
        $own = fn ($request, Decision $decision, $status) => new Response($status, [], "wait $decision->retryAfter");
        $middleware = $this->middleware('1/minute', onDenied: $own);
        self::send($middleware);
        $response = self::send($middleware);

        self::assertSame([429, 'wait 60'], [$response->getStatusCode(), (string) $response->getBody()]);
        self::assertSame('60', $response->getHeaderLine('Retry-After'));
        self::assertInstanceOf(
            \GuzzleHttp\Psr7\Response::class,
            self::send($this->middleware('0/minute', responseFactory: new HttpFactory())),
        );
    }

    public function testStackedInstancesLeaveTheStricterValues(): void
    {
        $stack = fn ($outer, $inner, $style) => self::send(
            $this->middleware($outer, headers: $style, name: "$style $outer $inner"),
            answer: fn () => self::send($this->middleware($inner, headers: $style, name: "$style $inner $outer 2")),
        );

        foreach (['ratelimit' => 'RateLimit-Limit', 'x-ratelimit' => 'X-RateLimit-Limit'] as $style => $header) {
            self::assertSame('2', $stack('2/minute', '9/minute', $style)->getHeaderLine($header));
            self::assertSame('2', $stack('9/minute', '2/minute', $style)->getHeaderLine($header));
            self::assertSame('0', $stack('1/hour', '0/minute', $style)->getHeaderLine($header));
        }
        self::assertSame('3600', $stack('2/hour', '2/minute', 'ratelimit')->getHeaderLine('RateLimit-Reset'));
        self::assertSame(
            '"b";r=1;t=60, "a";r=8;t=60',
            $stack('9/minute as a', '2/minute as b', 'draft-10')->getHeaderLine('RateLimit'),
        );
    }

    public function testADenialIsLoggedWithTheRuleAndClientThatCausedIt(): void
    {
        $rules = ['/*' => '9/minute', '/login' => ['by' => ['global' => '9/minute', 'input:email' => '1/minute']]];
        $records = new Records();
        self::admitted($this->middleware($rules, logger: $records), self::post('/login', ['email' => 'a@b.test']), 2);

        self::assertSame(['debug', 'notice'], array_column($records->all, 'level'));
        self::assertSame('/login', $records->all[1]['rule']);
        self::assertSame('input:email=' . self::hashOf('a@b.test'), $records->all[1]['client']);
        self::assertSame(['1/minute'], $records->all[1]['violated']);
        self::assertStringNotContainsString('@', json_encode($records->all));
    }
}
