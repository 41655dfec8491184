<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Guard;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Wait;

/** What the guard admits and refuses, on each server. */
final class AdmissionTest extends TestCase
{
    public static function engines(): iterable
    {
        foreach (array_keys(Site::servers()) as $server) {
            yield "$server, no opcache" => [$server, ['opcache.enable' => '0']];
            yield "$server, opcache" => [$server, ['opcache.enable' => '1']];
            yield "$server, JIT" => [$server, ['opcache.jit' => 'function', 'opcache.jit_buffer_size' => '16M']];
        }
    }

    #[DataProvider('engines')]
    public function testARefusedRequestRunsNoFile(string $server, array $ini): void
    {
        $site = new Site($server, ['/page' => '5/hour'], $ini);

        $first = $site->send('/page');
        self::assertSame(['the app', '4'], [$first->body, $first->headers['ratelimit-remaining']]);
        self::assertSame([200 => 4, 429 => 36], HttpClient::statuses($site->request('/page'), 40, 4));
        self::assertSame(2 * 5, $site->runs());

        $refusal = $site->send('/index.php//p%61ge?a=b');
        self::assertSame('application/problem+json', $refusal->headers['content-type']);
        self::assertSame('no-store', $refusal->headers['cache-control']);
        self::assertSame('0', $refusal->headers['ratelimit-remaining']);
        self::assertSame((int) $refusal->headers['retry-after'], json_decode($refusal->body)->retry_after);
        $other = $site->send('/other');
        self::assertSame('the app', $other->body);
        self::assertArrayNotHasKey('ratelimit-limit', $other->headers);
        self::assertSame([], $site->logged());
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testTwoServersShareRedisUnderTheGuardsName(string $server): void
    {
        $dsn = Site::dsn('redis');
        [$one, $two] = array_map(fn () => new Site($server, ['/*' => '3/hour'], ['ratelimiter.dsn' => $dsn]), [1, 2]);

        self::assertSame([200, 200, 200, 429], [...$one->statuses('/', '/'), ...$two->statuses('/', '/')]);
        self::assertSame(0, (new \RateLimiter($dsn))->peek('guard@/*|ip:127.0.0.1', '3/hour')->remaining);
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testProxiesAndExemptAddresses(string $server): void
    {
        $site = new Site($server, ['default' => '1/hour'], [
            'ratelimiter.trusted_proxies' => '127.0.0.1, 10.0.0.0/8',
            'ratelimiter.forwarded_header' => 'X-Real-IP',
            'ratelimiter.ipv6_prefix' => '48',
            'ratelimiter.exempt' => '192.0.2.0/24',
        ]);
        $from = fn (...$ips) => $site->statuses(...array_map(fn ($ip) => ['/', ['X-Real-IP' => $ip]], $ips));

        self::assertSame([200, 200, 429], $from('203.0.113.1', '203.0.113.2', '203.0.113.1'));
        self::assertSame([200, 429], $from('2001:db8:1:1::1', '2001:db8:1:2::1'));
        self::assertSame([200, 200], $from('192.0.2.1', '192.0.2.1'));
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testCountsByWhatTheRequestHolds(string $server): void
    {
        $by = fn ($by) => ['limit' => '1/hour', 'by' => $by];
        $site = new Site($server, [
            '/header' => $by('header:Authorization'),
            '/cookie' => $by('cookie:app.sid'),
            '/query' => $by('query:token'),
            '/param/{id}' => $by('param:id'),
            '/input' => $by('input:user.name'),
        ]);
        $requests = [
            fn ($value) => ['/header', ['Authorization' => "Bearer $value"]],
            fn ($value) => ['/cookie', ['Cookie' => "x=1; app.sid=$value"]],
            fn ($value) => "/query?token=$value",
            fn ($value) => "/param/$value",
            fn ($value) => ['POST /input', [], "user[name]=$value"],
        ];
        foreach ($requests as $request) {
            self::assertSame([200, 200, 429], $site->statuses($request('a'), $request('b'), $request('a')));
        }

        $json = ['Content-Type' => 'application/json'];
        self::assertSame([429, 429, 429, 429, 400, 413], $site->statuses(
            ['POST /input', [], ['user[name]' => ' A']],
            ['POST /input', $json, '{"user": {"name": "a"}}'],
            ['POST /input', [], '{"user": {"name": "a"}}'],
            ['PUT /input', [], 'user[name]=a'],
            ['POST /input', $json, '{"user": {"name": "c"}, "user.name": "d"}'],
            ['POST /input', $json, str_repeat(' ', 1 << 20) . '{}'],
        ));
        $body = '{"user": {"name": "new"}}';
        self::assertSame($body, $site->send('PUT /input?do=echo', $json, $body)->body);
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testCostsShadowsAndQueues(string $server): void
    {
        $site = new Site($server, [
            '/upload' => ['limit' => '10/hour', 'cost' => 'content-length'],
            '/trial' => ['shadow' => '1/hour'],
            '/queue' => '5/second queue 2',
        ]);
        $upload = fn ($bytes) => ['POST /upload', [], str_repeat('x', $bytes)];

        self::assertSame([413, 200, 429, 200], $site->statuses($upload(11), $upload(6), $upload(6), $upload(4)));
        self::assertSame([200, 200, 200, 200], $site->statuses('/trial', '/trial', '/queue', '/queue'));
        self::assertSame(['Rate limit would have denied: guard@/trial#shadow for ip:127.0.0.1'], $site->logged());
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testRefundsByStatusButNotAScriptThatDied(string $server): void
    {
        $site = new Site($server, ['/login' => ['limit' => '2/hour', 'refundWhen' => [200]]]);

        self::assertSame([200, 200, 200], $site->statuses('/login', '/login?do=nothing', '/login'));
        self::assertSame([200, 200, 200], $site->statuses('/login?do=throw', '/login', '/login'));
        self::assertSame([401, 429], $site->statuses('/login?status=401', '/login'));
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testAPermitIsHeldUntilTheScriptEndsInAnyWay(string $server): void
    {
        $site = new Site($server, ['/*' => ['concurrency' => 1, 'ttl' => 600]]);
        $holder = new Process(['curl', '--silent', '--noproxy', '*', $site->request('/?do=hold')['url']]);
        Wait::until(fn () => file_exists("$site->folder/held"), 'the script to start');

        self::assertSame([429], $site->statuses('/'));
        touch("$site->folder/go");
        $holder->succeed();
        foreach (['throw', 'exhaust', 'spin'] as $death) {
            self::assertNotSame(429, $site->send("/?do=$death")->status);
            // A server may send an error's page just before the script's end.
            self::assertTrue(Wait::until(fn () => $site->send()->status === 200, "a permit after $death"));
        }
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testHeaders(string $server): void
    {
        $site = new Site($server, ['/*' => '2/hour'], [
            'ratelimiter.refusal_headers' => 'Access-Control-Allow-Origin: * | Vary: Origin',
        ]);
        $of = fn ($line, $pattern) => array_filter(
            $site->send($line)->headers,
            fn ($name) => preg_match($pattern, $name),
            ARRAY_FILTER_USE_KEY,
        );

        self::assertSame(['ratelimit-remaining' => '1'], $of('/?do=nothing', '/remaining|origin/'));
        self::assertSame(['ratelimit-limit' => '7'], $of('/?do=header', '/ratelimit/'));
        self::assertEquals(['access-control-allow-origin' => '*', 'vary' => 'Origin'], $of('/', '/origin|vary/'));
        self::assertSame([429], $site->statuses('HEAD /'));

        $draft = new Site($server, ['/*' => '2/hour'], ['ratelimiter.headers' => 'draft-10']);
        self::assertArrayHasKey('ratelimit-policy', $draft->send()->headers);
    }
}
