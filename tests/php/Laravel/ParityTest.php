<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiter as StockLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use RateLimiter\Laravel\CacheRateLimiter;
use RateLimiter\Tests\Support\RedisServer;

/** The same script, in an app without this package and in one with it. */
final class ParityTest extends LaravelTestCase
{
    public static function throttles(): array
    {
        $teapot = fn ($request, $headers) => response("Slow down on {$request->path()}", 418, $headers);
        $notFound = fn ($response) => $response->getStatusCode() === 404;

        return [
            'defaults' => [['throttle']],
            'numbers' => [['throttle:3,1']],
            'half a minute' => [['throttle:3,0.5']],
            'guests and users' => [['throttle:2|4,1']],
            'an attribute of the user' => [['throttle:2|rate_limit,2']],
            'two with prefixes' => [['throttle:5,2,outer', 'throttle:2,1,inner']],
            'listed before authentication' => [['throttle:2,1', 'auth:token']],
            'one for all' => [['throttle:api'], fn () => Limit::perMinute(4)],
            'by' => [['throttle:api'], fn ($r) => Limit::perMinutes(2, 3)->by($r->user()?->number ?? $r->ip())],
            'response' => [['throttle:api'], fn ($r) => Limit::perMinute(2)->by($r->ip())->response($teapot)],
            'none' => [['throttle:api'], fn ($r) => $r->user() ? Limit::none() : Limit::perMinute(2)],
            'a response' => [['throttle:api'], fn ($r) => $r->user() ? response('No', 403) : Limit::perMinute(2)],
            'an empty array' => [['throttle:api'], fn ($r) => $r->user() ? [] : [Limit::perMinute(2)]],
            'none in a list' => [['throttle:api'], fn ($r) => [$r->user() ? Limit::none() : Limit::perHour(9)->by(1)]],
            'a narrow limit after a wide one' => [['throttle:api'], fn ($r) => [
                Limit::perHour(1000)->by('all'),
                Limit::perMinute(2)->by("minute {$r->ip()}")->response($teapot),
            ]],
            'a wide limit after a narrow one' => [['throttle:api'], fn ($r) => [
                Limit::perMinute(3)->by("minute {$r->ip()}"),
                Limit::perHour(1000)->by('all'),
            ]],
            'limits that deny in turn' => [['throttle:api'], fn ($r) => [
                Limit::perMinute(2)->by("minute {$r->ip()}"),
                Limit::perMinutes(5, 4)->by("five {$r->ip()}")->response($teapot),
            ], '13'],
            'one key twice' => [['throttle:api'], fn () => [Limit::perSecond(2), Limit::perMinute(5)], '13'],
            'after' => [['throttle:api'], fn ($r) => Limit::perMinute(2)->by($r->ip())->after($notFound), '13'],
            'after beside another' => [['throttle:api'], fn ($r) => [
                Limit::perMinute(2)->by("misses {$r->ip()}")->after($notFound),
                Limit::perMinute(5)->by("all {$r->ip()}"),
            ], '13'],
        ];
    }

    #[DataProvider('throttles')]
    public function testRequestsGetTheSameAnswers(array $middleware, $named = null, string $since = '10'): void
    {
        [$stock, $ours] = array_map(function ($installed) use ($middleware, $named, $since) {
            $this->bootFrozen(installed: $installed);
            if (version_compare($this->app->version(), $since, '<')) {
                self::markTestSkipped("Compared on Laravel $since.");
            }
            self::assertSame($installed, $this->app->make(StockLimiter::class) instanceof CacheRateLimiter);
            $named && RateLimiter::for('api', $named);
            $this->route('/page', ...$middleware);

            return $this->randomRequests();
        }, [false, true]);

        self::assertSame($stock, $ours);
        self::assertNotEmpty(preg_grep('/retry=/', $ours), 'The script never reached the limit');
    }

    public function testRequestsGetTheSameAnswersOnRedis(): void
    {
        $answers = array_map(function ($installed) {
            $this->boot(App::onRedis(RedisServer::shared()), $installed);
            RateLimiter::for('api', fn ($request) => Limit::perHour(2)->by($request->ip()));
            $this->route('/page', 'throttle:api');

            return array_map(function () {
                $response = $this->send('/page');
                self::assertEqualsWithDelta($response->isOk() ? 0 : 3600, $response->headers->get('Retry-After'), 30);

                return preg_replace('/(retry|reset)=\d+/', '$1', self::summary($response));
            }, range(1, 3));
        }, [false, true]);

        $expected = ['200 limit=2 remaining=1', '200 limit=2 remaining=0', '429 limit=2 remaining=0 retry reset'];
        self::assertSame([$expected, $expected], $answers);
    }

    public function testTheFacadeGivesTheSameAnswers(): void
    {
        [$stock, $ours] = array_map(function ($installed) {
            $this->bootFrozen(installed: $installed);
            $random = new Randomizer(new Mt19937(7));
            $pick = fn (...$values) => $values[$random->getInt(0, count($values) - 1)];
            $answers = [];
            for ($step = 0; $step < 1500; $step++) {
                $key = $pick('login:rené', 'login:rene', '', 42, str_repeat('long', 20_000));
                $decay = $pick(30, 600, new \DateInterval('PT90S'), now()->addSeconds(45));
                $call = $pick(
                    ['hit', $decay],
                    ['hit'],
                    ['increment', $decay, 2],
                    ['attempt', 3, fn () => null, $decay],
                    ['attempt', 5, fn () => 'sent'],
                    ['tooManyAttempts', $pick(1, 3, '4')],
                    ['attempts'],
                    ['remaining', 4],
                    ['retriesLeft', 9],
                    ['availableIn'],
                    $pick(['clear'], ['attempts']),
                );
                $method = array_shift($call);
                $answers[] = "$step $method " . json_encode(RateLimiter::$method($key, ...$call));
                $this->travel($pick(0, 0, 0, 7));
            }

            return $answers;
        }, [false, true]);

        self::assertSame($stock, $ours);
    }

    public function testTheFacadeSeesTheCountersOfThrottleUnderTheSameKeys(): void
    {
        foreach ([false, true] as $installed) {
            foreach ([md5('api127.0.0.1') => true, 'api:127.0.0.1' => false] as $key => $hashed) {
                $this->bootFrozen(installed: $installed);
                ThrottleRequests::shouldHashKeys($hashed);
                RateLimiter::for('api', fn ($request) => Limit::perMinute(3)->by($request->ip()));
                $this->route('/named', 'throttle:api');
                $this->route('/inline', 'throttle:3,1');

                self::assertSame([200, 200], $this->statuses(2, '/named'));
                self::assertSame(3, RateLimiter::hit($key));
                self::assertSame([429], $this->statuses(1, '/named'));
                RateLimiter::clear($key);
                self::assertSame([200], $this->statuses(1, '/named'));

                $this->send('/inline');
                self::assertSame(1, RateLimiter::attempts($hashed ? sha1('|127.0.0.1') : '|127.0.0.1'));
            }
        }
    }

    /** From two addresses and two users, as time passes, ending in a flood. */
    private function randomRequests(): array
    {
        $random = new Randomizer(new Mt19937(3));
        $answers = [];
        for ($step = 0; $step < 140; $step++) {
            $flood = $step >= 75;
            $client = $flood ? 0 : $random->getInt(0, 3);
            $server = ['REMOTE_ADDR' => '203.0.113.' . $client % 2, 'HTTP_X_TOKEN' => (string) $client];
            $status = $random->getInt(0, 2) ? 200 : 404;
            $response = $this->send("/page?status=$status", $server + ($client > 1 ? ['HTTP_X_USER' => $client] : []));
            $answers[] = "$step: " . self::summary($response) . ' ' . $response->getContent();
            $this->travel($flood ? 0 : [0, 0, 0, 0, 7, 23][$random->getInt(0, 5)]);
        }

        return $answers;
    }
}
