<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Contracts\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Http\UploadedFile;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Decision;
use RateLimiter\Laravel\RateLimitAdapter;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\TempDir;
use Symfony\Component\HttpFoundation\BinaryFileResponse;

/** The PSR-15 middleware inside Laravel. */
final class AdapterTest extends LaravelTestCase
{
    protected function tearDown(): void
    {
        Request::setTrustedProxies([], -1);
        parent::tearDown();
    }

    public function testAllowedAndDeniedResponses(): void
    {
        $this->limitEverything('2/minute');
        Route::get('/page', fn (Request $request) => response($request->attributes->get(Decision::class)->remaining)
            ->cookie('a', '1')->cookie('b', '2'));

        $allowed = $this->send('/page');
        self::assertSame(['1', '1'], [$allowed->getContent(), $allowed->headers->get('RateLimit-Remaining')]);
        self::assertCount(2, $allowed->headers->getCookies());

        $this->send('/page');
        $denied = $this->send('/page');
        self::assertSame([429, '60'], [$denied->getStatusCode(), $denied->headers->get('Retry-After')]);
        self::assertSame('application/problem+json', $denied->headers->get('Content-Type'));
        self::assertSame(60, json_decode($denied->getContent())->retry_after);
    }

    public function testCountsByTheQueryAndHeaders(): void
    {
        $this->limitEverything(['/page' => ['limit' => '1/minute', 'by' => 'query:q+header:X-Team']]);
        Route::get('/page', fn () => 'ok');
        $status = fn ($query, $team) => $this->send("/page?q=$query", ['HTTP_X_TEAM' => $team])->getStatusCode();

        self::assertSame([200, 200, 200, 429], [$status(1, 'a'), $status(2, 'a'), $status(1, 'b'), $status(1, 'a')]);
    }

    public function testStreamedAndFileResponsesStayWhole(): void
    {
        $this->limitEverything('5/minute');
        $file = TempDir::file('report.txt', 'the file');
        Route::get('/stream', fn () => response()->stream(fn () => print('the stream')));
        Route::get('/file', fn () => response()->download($file));

        [$stream, $download] = [$this->send('/stream'), $this->send('/file', ['HTTP_RANGE' => 'bytes=4-'])];

        self::assertSame('4', $stream->headers->get('RateLimit-Remaining'));
        self::assertSame('3', $download->headers->get('RateLimit-Remaining'));
        self::assertInstanceOf(BinaryFileResponse::class, $download);
        $this->expectOutputString('the streamfile');
        $stream->sendContent();
        $download->sendContent();
    }

    public function testTheAppStillGetsTheBodyAFailedUploadAndOddHeaders(): void
    {
        $this->limitEverything('5/minute');
        Route::post('/page', fn (Request $request) => [$request->getContent(), $request->file('photo')->getError()]);
        $body = fopen(TempDir::file('body', 'the body'), 'r');
        $files = ['photo' => new UploadedFile('', 'photo.png', error: UPLOAD_ERR_INI_SIZE)];
        $request = Request::create('/page', 'POST', [], [], $files, ['HTTP_X_ODD' => "\x01"], $body);
        $request->headers->set('Host', 'localhost:99999');

        self::assertSame('["the body",1]', $this->send($request)->getContent());
    }

    public function testACallableSeesTheUploads(): void
    {
        $this->bootFrozen();
        $cost = fn ($request) => $request->getUploadedFiles()['photos'][0]->getSize();
        config(['ratelimiter.middleware.rules' => ['default' => ['limit' => '100/minute', 'cost' => $cost]]]);
        $this->route('/page', RateLimitAdapter::class);
        $files = ['photos' => [new UploadedFile(TempDir::file('photo', '1234567'), 'photo.png')]];

        $response = $this->send(Request::create('/page', 'POST', files: $files));

        self::assertSame('93', $response->headers->get('RateLimit-Remaining'));
    }

    #[TestWith(['/login/'])]
    #[TestWith(['/%6cogin'])]
    #[TestWith(['/index.php/login', '/index.php'])]
    #[TestWith(['/shop/login', '/shop/index.php'])]
    public function testEveryPathThatReachesARouteMeetsItsRule(string $uri, string $script = '/index.php'): void
    {
        $this->limitEverything(['GET /login' => '1/minute']);
        $this->route('/login');
        $server = ['SCRIPT_NAME' => $script, 'SCRIPT_FILENAME' => "/www$script"];

        self::assertSame([200, 429], $this->statuses(2, $uri, $server));
    }

    public function testInputIsWhatAControllerReads(): void
    {
        $this->limitEverything(['POST /login' => ['by' => ['input:email' => '1/minute']]]);
        $this->route('/login');
        $json = ['CONTENT_TYPE' => 'application/json'];
        $requests = [
            Request::create('/login', 'POST', ['email' => 'a']),
            Request::create('/login?email=a', 'POST'),
            Request::create('/login', 'POST', server: $json, content: '{"email": "A"}'),
            Request::create('/login?email=a', 'POST', ['email' => 'b']),
        ];

        self::assertSame([200, 429, 429, 200], array_map(fn ($r) => $this->send($r)->getStatusCode(), $requests));
    }

    public function testTheAddressIsTheOneThatLaravelTrusts(): void
    {
        $this->limitEverything('1/minute');
        $this->route('/page');
        Request::setTrustedProxies(['10.0.0.1'], Request::HEADER_X_FORWARDED_FOR);
        $from = fn ($peer, $client) => ['REMOTE_ADDR' => $peer, 'HTTP_X_FORWARDED_FOR' => $client];

        self::assertSame([200, 429], $this->statuses(2, '/page', $from('10.0.0.1', '203.0.113.1')));
        self::assertSame([200], $this->statuses(1, '/page', $from('10.0.0.1', '203.0.113.2')));
        self::assertSame([429], $this->statuses(1, '/page', $from('203.0.113.2', '203.0.113.3')));
    }

    public function testAPrivateClientBehindLaravelsProxyIsNotTakenForAnUntrustedOne(): void
    {
        $seen = [];
        $this->limitEverything('1/minute');
        config(['ratelimiter.middleware.exempt' => function ($request) use (&$seen) {
            $seen = [$request->getServerParams()['REMOTE_ADDR'], $request->hasHeader('X-Forwarded-For')];

            return false;
        }]);
        $this->route('/page');
        Request::setTrustedProxies(['10.0.0.1'], Request::HEADER_X_FORWARDED_FOR);

        $this->send('/page', ['REMOTE_ADDR' => '10.0.0.1', 'HTTP_X_FORWARDED_FOR' => '192.168.1.5']);

        self::assertSame(['192.168.1.5', false], $seen);
    }

    public function testItRunsAfterAuthenticationAndKnowsTheUsersPlan(): void
    {
        $rules = ['default' => ['limit' => ['default' => '1/minute', 'pro' => '2/minute']]];
        $this->bootFrozen(['ratelimiter' => ['middleware' => ['rules' => $rules]]]);
        $this->route('/page', RateLimitAdapter::class, 'auth:token');

        self::assertSame([200, 429], $this->statuses(2, '/page', ['HTTP_X_TOKEN' => '1']));
        self::assertSame([200, 429], $this->statuses(2, '/page', ['HTTP_X_TOKEN' => '2']));
        self::assertSame([200, 200, 429], $this->statuses(3, '/page', ['HTTP_X_TOKEN' => '100']));
    }

    public function testTheDocumentedRules(): void
    {
        $this->bootFrozen();
        config(['ratelimiter' => Docs::run('docs/laravel.md', 'The PSR-15 middleware')['return']]);
        Docs::run('docs/laravel.md', 'The PSR-15 middleware', index: 1);
        Docs::run('docs/laravel.md', 'The PSR-15 middleware', index: 2);
        $this->route('/login', RateLimitAdapter::class);
        $login = fn ($status) => $this->send(Request::create("/login?status=$status", 'POST'))->getStatusCode();

        self::assertSame([204 => 6], array_count_values(array_map($login, array_fill(0, 6, 204))));
        self::assertSame([422 => 5, 429 => 1], array_count_values(array_map($login, array_fill(0, 6, 422))));
        self::assertSame([200 => 100, 429 => 1], array_count_values($this->statuses(101, '/api/orders')));
        self::assertSame([200 => 10, 429 => 1], array_count_values($this->statuses(11, '/reports')));
    }

    private function limitEverything(array|string $rules): void
    {
        $this->bootFrozen(['ratelimiter' => ['middleware' => ['rules' => $rules]]]);
        $this->app->make(Kernel::class)->pushMiddleware(RateLimitAdapter::class);
    }
}
