<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use GuzzleHttp\Psr7\NoSeekStream;
use GuzzleHttp\Psr7\PumpStream;
use GuzzleHttp\Psr7\UploadedFile;
use GuzzleHttp\Psr7\Utils;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

final class BodyTest extends HttpTestCase
{
    private const FORM = ['Content-Type' => 'application/x-www-form-urlencoded'];
    private const JSON = ['Content-Type' => 'application/json; charset=utf-8'];

    public function testAFieldCountsTheSameHoweverItArrives(): void
    {
        $json = '{"email": " \u00c5nn@Example.com\u200b"}';
        $disguised = self::request('POST /', headers: self::FORM, body: $json);
        foreach (
            [
                self::request('POST /', headers: self::FORM, body: 'a=1&email=+%C3%85NN%40example.com'),
                self::request('POST /', headers: self::JSON, body: $json),
                self::request('POST /', headers: self::JSON, body: $json)->withParsedBody([]),
                self::request('POST /', headers: ['Content-Type' => 'text/plain'], body: $json),
                $disguised->withParsedBody([$json => '']),
                self::request('POST /')->withParsedBody(['email' => 'ånn@example.com']),
                self::request('POST /')->withParsedBody((object) ['email' => 'ånn@example.com']),
            ] as $request
        ) {
            $client = $this->clientOf($request, 'input:email');
            self::assertSame('input:email=' . self::hashOf('ånn@example.com'), $client);
        }
    }

    public function testNestedFieldsAndNumbers(): void
    {
        $form = self::request('POST /', headers: self::FORM, body: 'login[id]=7');
        $json = self::post('/', ['login' => ['id' => 7]]);

        self::assertSame('input:login[id]=' . self::hashOf('7'), $this->clientOf($form, 'input:login[id]'));
        self::assertSame('input:login.id=' . self::hashOf('7'), $this->clientOf($json, 'input:login.id'));
    }

    public function testAMissingOrOddFieldCountsAgainstTheAddress(): void
    {
        foreach (['', '{', '[]', '"email"', '{"email": ["a"]}', '{"email": " "}', 'email[]=a', 'email=%FF'] as $body) {
            $request = self::request('POST /', body: $body)->withQueryParams(['email' => 'a']);
            self::assertSame('input:email=ip:203.0.113.7', $this->clientOf($request, 'input:email'), $body);
        }
    }

    public function testADecoyIsNoWayRoundAFieldsLimit(): void
    {
        $middleware = $this->middleware([
            '/flat' => ['limit' => '9/minute', 'by' => 'input:email'],
            '/nested' => ['limit' => '9/minute', 'by' => 'input:login.email'],
        ]);
        $both = '{"email": "ann", "x": "&email=decoy&"}';
        parse_str($both, $parsed);

        self::assertSame([400, 400, 400, 200, 200], self::statuses($middleware, [
            self::post('/nested', ['login.email' => 'decoy', 'login' => ['email' => 'ann']]),
            self::request('POST /flat', headers: self::FORM, body: $both),
            self::request('POST /flat', headers: self::FORM, body: $both)->withParsedBody($parsed),
            self::request('POST /flat', headers: self::JSON, body: $both),
            self::post('/nested', ['login.email' => 'ann']),
        ]));
    }

    public function testJsonIsFoundUnderAnyTypeAndBehindAnyBlanks(): void
    {
        foreach (['multipart/form-data', 'multipart/mixed; boundary=x', 'application/xml'] as $type) {
            $request = self::request('POST /', headers: ['Content-Type' => $type], body: '{"email": "ann"}');
            self::assertSame('input:email=' . self::hashOf('ann'), $this->clientOf($request, 'input:email'), $type);
        }
        $both = "\n " . '{"email": "ann", "x": "&email=decoy&"}';
        parse_str($both, $parsed);
        $request = self::request('POST /', headers: self::FORM, body: $both)->withParsedBody($parsed);
        $middleware = $this->middleware(['default' => ['limit' => '9/minute', 'by' => 'input:email']]);

        self::assertSame([400], self::statuses($middleware, [$request]));
    }

    public function testALargeBodyThatWasParsedNeedNotHaveTheField(): void
    {
        $fields = ['essay' => str_repeat('x', 2 << 20)];
        $form = self::request('POST /', headers: self::FORM, body: http_build_query($fields))->withParsedBody($fields);
        $upload = self::request('POST /', headers: ['Content-Length' => (string) (2 << 20)])
            ->withUploadedFiles(['essay' => new UploadedFile(Utils::streamFor(''), 2 << 20, UPLOAD_ERR_OK)]);

        self::assertSame('input:email=ip:203.0.113.7', $this->clientOf($form, 'input:email'));
        self::assertSame('input:email=ip:203.0.113.7', $this->clientOf($upload, 'input:email'));
    }

    public function testABodyIsNeverBuiltIntoArrays(): void
    {
        $keys = range(0, 60_000 << 16, 1 << 16);
        foreach (
            [
                'colliding keys' => '{"' . implode('":0,"', $keys) . '":0,"email":"ann"}',
                'many lists' => '{"x":[' . str_repeat('[[0]],', 170_000) . '0],"email":"ann"}',
                'deep lists' => '{"x":' . str_repeat('[', 500_000) . str_repeat(']', 500_000) . ',"email":"ann"}',
                'a deep form' => implode('', array_map(fn ($n) => "k$n" . str_repeat('[a]', 64) . '&', range(1, 999)))
                    . 'email=ann',
            ] as $kind => $body
        ) {
            $request = self::request('POST /', body: $body);
            memory_reset_peak_usage();
            $before = memory_get_usage();

            self::assertSame('input:email=' . self::hashOf('ann'), $this->clientOf($request, 'input:email'), $kind);
            self::assertLessThan(3 << 20, memory_get_peak_usage() - $before, $kind);
        }
    }

    public function testTheHandlerCanStillReadTheBody(): void
    {
        $middleware = $this->middleware(['default' => ['limit' => '9/minute', 'by' => ['input:a', 'input:b']]]);
        foreach ([Utils::streamFor('a=1&b=2'), new NoSeekStream(Utils::streamFor('a=1&b=2'))] as $body) {
            $middleware->process(self::request('POST /', headers: self::FORM, body: $body), $handler = new Handler());
            self::assertSame('a=1&b=2', $handler->request->getBody()->getContents());
        }
    }

    public function testRealBodiesThroughTwoInstances(): void
    {
        $script = '<?php require "' . Script::AUTOLOAD . '";' . <<<'PHP'
            use RateLimiter\Tests\Http\Handler;

            $request = $_GET['psr7'] === 'slim'
                ? Slim\Psr7\Factory\ServerRequestFactory::createFromGlobals()
                : GuzzleHttp\Psr7\ServerRequest::fromGlobals();
            $rules = ['default' => ['limit' => '20/hour', 'by' => 'input:a', 'cost' => 'content-length']];
            $limit = fn ($name, $next) => fn ($request) => (new RateLimiter\Http\RateLimitMiddleware(
                new RateLimiter(getenv('DSN')), $rules, name: $name . $_GET['psr7'],
            ))->process($request, new Handler($next));
            $echo = fn ($request) => new Nyholm\Psr7\Response(200, [], (string) $request->getBody());
            $response = $limit('outer', $limit('inner', $echo))($request);
            echo $response->getHeaderLine('RateLimit-Remaining'), ' ', $response->getBody();
            PHP;
        $server = Nginx::serve(TempDir::file('index.php', $script), ['DSN' => Stores::dsn('shm')], workers: 1);

        foreach (['slim', 'guzzle'] as $psr7) {
            $url = $server->url("/?psr7=$psr7");
            $post = fn ($body, $headers = []) => HttpClient::send(
                ['url' => $url, 'method' => 'POST', 'headers' => $headers, 'body' => $body],
            )->body;
            self::assertSame('20 ', HttpClient::send($url)->body, $psr7);
            self::assertSame('11 {"a":"x"}', $post('{"a":"x"}', self::JSON), $psr7);
            self::assertSame('2 {"a":"x"}', $post('{"a":"x"}', ['Transfer-Encoding' => 'chunked']), $psr7);
            self::assertSame('17 a=y', $post('a=y'), $psr7);
        }
    }

    public function testPaddingIsNoWayRoundAFieldsLimit(): void
    {
        $middleware = $this->middleware(['default' => ['limit' => '1/minute', 'by' => 'input:email']]);
        $padded = fn ($bytes) => self::post('/', ['padding' => str_repeat('x', $bytes), 'email' => 'a']);

        self::assertSame([200, 429, 413], self::statuses($middleware, array_map($padded, [0, 1_000_000, 1 << 20])));
    }

    public function testContentLengthIsTheCost(): void
    {
        $middleware = $this->middleware(['default' => ['limit' => '100/minute', 'cost' => 'content-length']]);
        $declaring = fn ($length, $body = null) => self::request('PUT /', '::1', ['Content-Length' => $length], $body);
        $unsized = fn ($text) => self::request('PUT /', '::1', body: new PumpStream(fn () => $text));

        foreach (
            [
                [$declaring('60'), 200, '40'],
                [$declaring('41'), 429, '40'],
                [$declaring('101'), 413, '40'],
                [$declaring(str_repeat('9', 400)), 413, '40'],
                [$declaring('1', 'ten bytes!'), 200, '30'],
                [self::request('PUT /', '::1', body: 'ten bytes!'), 200, '20'],
                [self::request('PUT /', '::1'), 200, '20'],
                [$unsized(false), 200, '20'],
                [$unsized('data'), 411, ''],
                [$declaring('-5'), 411, ''],
                [self::request('PUT /', '::1', ['Transfer-Encoding' => 'chunked']), 411, ''],
            ] as $step => [$request, $status, $remaining]
        ) {
            $response = self::send($middleware, $request);
            self::assertSame($status, $response->getStatusCode(), "step $step");
            self::assertSame($remaining, $response->getHeaderLine('RateLimit-Remaining'), "step $step");
        }
    }
}
