<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

final class RecipesTest extends HttpTestCase
{
    private const PAGE = 'docs/recipes.md';
    private const LOGIN = 'A login that counts only failures';

    #[DataProviderExternal(Stores::class, 'real')]
    public function testFiftyParallelGuessesGetFiveTries(string $store): void
    {
        $script = '<?php require "' . Script::AUTOLOAD . '"; $limiter = new RateLimiter(getenv("DSN"));'
            . Docs::code(self::PAGE, self::LOGIN) . <<<'PHP'
            $checkPassword = new RateLimiter\Tests\Http\Handler(function () {
                usleep(20_000);

                return $_POST['password'] === 'right' ? 200 : 401;
            });
            $request = GuzzleHttp\Psr7\ServerRequest::fromGlobals();
            http_response_code($middleware->process($request, $checkPassword)->getStatusCode());
            PHP;
        $server = Nginx::serve(TempDir::file('index.php', $script), ['DSN' => Stores::dsn($store)], workers: 50);
        $try = fn ($body) => ['url' => $server->url('/login'), 'method' => 'POST', 'body' => $body];

        self::assertSame([200 => 7], HttpClient::statuses($try('email=ann&password=right'), 7, 1));
        self::assertSame([401 => 5, 429 => 45], HttpClient::statuses($try('email=ann&password=guess'), 50, 50));
        self::assertSame(200, HttpClient::send($try('email=bob&password=right'))->status);
    }

    public function testALoginIsLimitedByAddressAndByAccount(): void
    {
        $middleware = $this->recipe(self::LOGIN)['middleware'];
        $guesses = fn ($request) => array_count_values(
            self::statuses($middleware, array_map($request, range(1, 60)), 401),
        )[401];

        self::assertSame(50, $guesses(fn ($number) => self::post('/login', ['email' => "user$number"])));
        self::assertSame(20, $guesses(fn ($number) => self::post('/login', ['email' => 'ann'], "192.0.2.$number")));
    }

    public function testPlans(): void
    {
        $middleware = $this->recipe('Plans with a monthly quota')['middleware'];
        $on = fn ($plan) => self::request('/api', user: (object) ['id' => 1, 'plan' => $plan, 'billingDay' => 15]);

        for ($burst = 0; $burst < 100; $burst++) {
            self::assertSame(10, self::admitted($middleware, $on('free'), 11));
            $this->clock->advance(5);
        }
        $untilThe15th = 14 * 86_400 - 500;
        self::assertSame("$untilThe15th", self::send($middleware, $on('free'))->getHeaderLine('Retry-After'));
        self::assertSame(100, self::admitted($middleware, $on('pro'), 101));
        self::assertSame(98_900, $this->limiter->peek('/api/*|user:1', '100000/month from 15')->remaining);
        $this->clock->advance($untilThe15th);
        self::assertSame(10, self::admitted($middleware, $on('free'), 11));
        self::assertSame(10, self::admitted($middleware, '/api', 11));
    }

    public function testUploads(): void
    {
        $middleware = $this->recipe('Uploads by count and by bytes')['middleware'];
        $upload = fn ($bytes) => self::request('POST /upload', headers: ['Content-Length' => "$bytes"]);

        self::assertSame([413], self::statuses($middleware, [$upload(500_000_001)]));
        self::assertSame(2, self::admitted($middleware, $upload(200_000_000), 5));
        self::assertSame(18, self::admitted($middleware, $upload(10), 30));
    }

    public function testATokenBudget(): void
    {
        $left = fn () => $this->limiter->peek('tokens:7', '100000/day')->remaining;
        $ask = fn ($complete) => $this->recipe('An LLM token budget', [
            'customer' => 7, 'promptTokens' => 1000, 'maxOutputTokens' => 9000, 'complete' => $complete,
        ])['return'];

        $reply = $ask(fn () => (object) ['totalTokens' => 1500, 'leftMeanwhile' => $left()]);
        self::assertSame([90_000, 98_500], [$reply->leftMeanwhile, $left()]);
        self::assertThrows(\DomainException::class, '', fn () => $ask(fn () => throw new \DomainException()));
        self::assertSame(98_500, $left());
        $ask(fn () => (object) ['totalTokens' => 90_000]);
        self::assertNull($ask(fn () => self::fail('The budget is spent.')));
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testWorkersPaceTheirCallsAndAllHonourRetryAfter(string $store): void
    {
        $variables = [
            'dsn' => Stores::dsn($store),
            'recipe' => Docs::file(self::PAGE, 'Workers that pace calls to another API'),
            'calls' => TempDir::file('calls', ''),
        ];
        $worker = <<<'PHP'
            $limiter = new RateLimiter($dsn);
            $send = function () use ($calls) {
                $isFirst = file_get_contents($calls) === '';
                file_put_contents($calls, microtime(true) . "\n", FILE_APPEND);

                return new Nyholm\Psr7\Response($isFirst ? 429 : 200, ['Retry-After' => '1']);
            };

            return (require $recipe)->getStatusCode();
            PHP;
        $first = new Script($worker, $variables);
        $limiter = new \RateLimiter($variables['dsn']);
        $isBlocked = fn () => $limiter->peek('partner-api', '10/second queue 50')->delay > 0.1;
        Wait::until(fn () => $isBlocked() || !$first->process->isRunning(), 'the block');

        self::assertSame([200, 200, 200, 200], [...Script::race(3, $worker, $variables), $first->result()]);
        $times = array_map(floatval(...), file($variables['calls']));
        sort($times);
        self::assertCount(5, $times);
        // A busy machine can only make a call later.
        foreach (array_slice($times, 1) as $turn => $time) {
            self::assertGreaterThan(0.99 + 0.1 * $turn, $time - $times[0]);
        }
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testTwoExportsAtOnceSurviveAKilledWorker(string $store): void
    {
        $this->limiter = new \RateLimiter($dsn = Stores::dsn($store));
        $start = function ($ttl) use ($dsn) {
            $worker = new Script('$limiter = new RateLimiter($dsn); $export = fn () => print("busy") and fgets(STDIN);
                return require $recipe;', [
                'dsn' => $dsn, 'customer' => 7, 'batches' => [1],
                'recipe' => Docs::file(self::PAGE, 'Two exports at once', ['ttl: 30' => "ttl: $ttl"]),
            ]);
            $worker->process->awaitOutput('busy');

            return $worker;
        };
        $exports = fn ($customer = 7) => $this->recipe('Two exports at once', [
            'customer' => $customer, 'batches' => [1, 2], 'export' => fn () => null,
        ])['return'];

        [$steady, $finishing] = [$start(600), $start(600)];
        self::assertSame([false, true], [$exports(), $exports(8)]);
        self::assertTrue($finishing->result());

        $before = microtime(true);
        $start(1)->process->stop();
        Wait::until($exports, "the killed worker's permit");
        self::assertGreaterThan(1, microtime(true) - $before);
        self::assertTrue($steady->result());
    }

    public function testADeniedSmsChargesNothing(): void
    {
        $middleware = $this->recipe('SMS codes')['middleware'];
        $to = fn ($phone, $from = '192.0.2.1') => self::post('/sms-code', ['phone' => "+1555$phone"], $from);
        $sent = fn ($requests) => array_count_values(self::statuses($middleware, $requests))[200];

        self::assertSame(3, self::admitted($middleware, $to(0), 50));
        self::assertSame(7, $sent(array_map($to, range(1, 20))));
        self::assertSame(3, self::admitted($middleware, $to(20, '192.0.2.2'), 5));
        self::assertSame(987, $sent(array_map(fn ($number) => $to($number, long2ip($number)), range(100, 1100))));
    }

    public function testWebSocketMessages(): void
    {
        $handled = new \ArrayObject();
        $onMessage = $this->recipe('Messages on a WebSocket', ['handle' => $handled->append(...)])['onMessage'];
        $connection = new class {
            public int $userId = 7;
            public string $sent = '';

            public function send(string $text): void
            {
                $this->sent = $text;
            }
        };

        array_map(fn () => $onMessage(clone $connection, 'hello'), range(1, 30));
        $onMessage($connection, 'hello');
        self::assertSame([20, '{"error":"slow down","wait":0.2}'], [count($handled), $connection->sent]);
        $this->clock->advance(0.2);
        $onMessage($connection, 'hello');
        self::assertCount(21, $handled);
    }

    public function testAShadow(): void
    {
        $middleware = $this->recipe('A stricter limit in shadow', ['logger' => $records = new Records()])['middleware'];

        self::assertSame('100', self::send($middleware, '/search')->getHeaderLine('RateLimit-Limit'));
        self::assertSame(99, self::admitted($middleware, '/search', 120));
        self::assertCount(80, $shadowed = $records->at('info'));
        self::assertSame(['/search#shadow', 'ip:203.0.113.7'], [$shadowed[0]['rule'], $shadowed[0]['client']]);
    }

    public function testAUsersOwnTest(): void
    {
        $test = TempDir::file('ThrottleTest.php', '<?php ' . Docs::code(self::PAGE, 'A test with a fake clock'));
        $output = Process::run([PHP_BINARY, realpath($_SERVER['argv'][0]), '--no-configuration', $test]);

        self::assertStringContainsString('OK (1 test, 7 assertions)', $output);
    }

    private function recipe(string $heading, array $variables = []): array
    {
        return Docs::run(self::PAGE, $heading, $variables + ['limiter' => $this->limiter]);
    }
}
