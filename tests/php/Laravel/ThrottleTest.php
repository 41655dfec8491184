<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\Attributes\RequiresPhpExtension;
use RateLimiter\ConfigurationException;
use RateLimiter\Laravel\RateLimiterServiceProvider;
use RateLimiter\Laravel\Throttle;
use RateLimiter\Limit as OurLimit;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Stores;

/** What `throttle` does beyond Laravel's, or otherwise. */
final class ThrottleTest extends LaravelTestCase
{
    public function testSeveralLimitsTakeOneRoundTrip(): void
    {
        $this->boot(App::onRedis(RedisServer::shared()));
        $this->limit(fn () => [Limit::perMinute(2)->by('minute'), Limit::perHour(9)->by('hour'), '5/second burst 20']);
        $this->send('/page');
        $before = $this->app->make(\RateLimiter::class)->stats()['round_trips'];

        self::assertSame([200, 429, 429], $this->statuses(3, '/page'));
        self::assertSame($before + 3, $this->app->make(\RateLimiter::class)->stats()['round_trips']);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testAFloodGetsItsLimitsResponseUntilTheKeyIsCleared(string $store): void
    {
        $this->boot(['ratelimiter' => ['dsn' => Stores::dsn($store)]]);
        $teapot = fn () => response('', 418);
        $this->limit(fn () => [Limit::perHour(9)->by('wide'), Limit::perHour(1)->by('narrow')->response($teapot)]);

        self::assertSame([200 => 1, 418 => 59], array_count_values($this->statuses(60, '/page')));
        RateLimiter::clear(md5('apinarrow'));
        self::assertSame('200 limit=1 remaining=0', self::summary($this->send('/page')));
        self::assertSame(2, RateLimiter::attempts(md5('apiwide')));
    }

    public function testADenialChargesNoLimit(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => [Limit::perHour(9)->by('hour'), Limit::perMinute(1)->by('minute')]);

        self::assertSame([200, 429, 429], $this->statuses(3, '/page'));
        self::assertSame(1, RateLimiter::attempts(md5('apihour')));
    }

    public function testTheFirstLimitWithoutRoomAnswers(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => [Limit::perMinute(1)->by('minute'), Limit::perHour(1)->by('hour')]);
        $this->send('/page');

        self::assertSame('60', $this->send('/page')->headers->get('Retry-After'));
        $this->travel(60);
        self::assertSame('3540', $this->send('/page')->headers->get('Retry-After'));
    }

    public static function limitsOnOneKey(): array
    {
        return [
            "Laravel's" => [fn () => [Limit::perMinute(2), Limit::perHour(3)]],
            'ours' => [fn () => [Throttle::to('2/minute')->by('a'), Throttle::to('3/hour')->by('a')]],
            'bare' => [fn () => ['2/minute', OurLimit::parse('3/hour')]],
            'mixed' => [fn () => collect([Limit::perMinute(2)->by('a'), Throttle::to('3/hour')->by('a')])],
            'twins' => [fn () => [Limit::perMinute(2), Limit::perMinute(2), Limit::perHour(3)]],
        ];
    }

    #[DataProvider('limitsOnOneKey')]
    public function testLimitsOnOneKeyAllApply(\Closure $limits): void
    {
        $this->bootFrozen();
        $this->limit($limits);

        self::assertSame([200, 200, 429], $this->statuses(3, '/page'));
        $this->travel(60);
        self::assertSame([200, 429], $this->statuses(2, '/page'));
    }

    public function testALimitOfZeroAdmitsNobody(): void
    {
        $this->bootFrozen();
        $this->route('/page', 'throttle:0,2');

        self::assertStringStartsWith('429 limit=0 remaining=0 retry=120 ', self::summary($this->send('/page')));
    }

    public function testOurLimitWithoutAKeyCountsEachClient(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => OurLimit::tokenBucket(1, 10, burst: 2));

        self::assertSame('200 limit=2 remaining=1', self::summary($this->send('/page')));
        self::assertSame([200, 429], $this->statuses(2, '/page'));
        self::assertStringStartsWith('429 limit=2 remaining=0 retry=10 ', self::summary($this->send('/page')));
        self::assertSame([200], $this->statuses(1, '/page', ['REMOTE_ADDR' => '203.0.113.9']));
        self::assertSame([200], $this->statuses(1, '/page', ['HTTP_X_USER' => '1']));
        $this->travel(10);
        self::assertSame([200, 429], $this->statuses(2, '/page'));
    }

    public function testAfterHoldsAPlaceWhileTheRequestRunsAndGivesItBack(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => Throttle::to('1/minute')->by('all')->after(fn ($response) => !$response->isOk()));
        Route::get('/outer', fn () => $this->statuses(1, '/page'))->middleware('throttle:api');

        self::assertSame('[429]', $this->send('/outer')->getContent());
        self::assertSame('200 limit=1 remaining=1', self::summary($this->send('/page')));
        self::assertSame([404, 429], $this->statuses(2, '/page?status=404'));
    }

    public function testAQueueMakesARequestWaitItsTurn(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => '20/second queue 2');
        $start = hrtime(true);

        self::assertSame([200, 200, 200, 429], $this->statuses(4, '/page'));
        self::assertGreaterThanOrEqual(0.15, (hrtime(true) - $start) / 1e9);
    }

    public function testABucketWithQueueInItsNameDoesNotWait(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => '20/second burst 2 as job-queue');

        self::assertSame([200, 200, 429], $this->statuses(3, '/page'));
    }

    #[RequiresPhpExtension('pcntl')]
    public function testASignalDoesNotCutAWaitShort(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => '2/second queue 1');
        $this->statuses(1, '/page');
        pcntl_signal(SIGUSR1, function () use (&$signals) {
            $signals++;
        });
        $sender = new Process(['sh', '-c', 'while kill -USR1 ' . getmypid() . '; do sleep 0.02; done']);
        try {
            $start = hrtime(true);
            self::assertSame([200], $this->statuses(1, '/page'));
            self::assertGreaterThanOrEqual(0.5, (hrtime(true) - $start) / 1e9);
        } finally {
            $sender->stop();
            pcntl_signal_dispatch();
            pcntl_signal(SIGUSR1, SIG_DFL);
        }
        self::assertGreaterThan(0, $signals);
    }

    public function testThrottleWithRedisIsOursToo(): void
    {
        $this->bootFrozen();
        $this->route('/page', ThrottleRequestsWithRedis::class . ':2,1');

        self::assertSame([200, 200, 429], $this->statuses(3, '/page'));
        self::assertSame(2, RateLimiter::attempts(sha1('|127.0.0.1')));
    }

    public function testMoreLimitsThanOneCallTakes(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => array_map(fn ($max) => Limit::perMinute($max)->by($max), range(40, 2)));

        self::assertSame([200, 200, 429], $this->statuses(3, '/page'));
    }

    public function testAPeriodOfYearsLasts400Days(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => Limit::perDay(1, 3650));

        self::assertSame([200], $this->statuses(1, '/page'));
        self::assertEquals(400 * 86400, $this->send('/page')->headers->get('Retry-After'));
    }

    public function testAnAppsOwnThrottleTakesOurLimits(): void
    {
        $this->bootFrozen();
        $own = new class (RateLimiter::getFacadeRoot()) extends ThrottleRequests {
        };
        $this->app->instance('own', $own);
        $this->limit(fn () => '3/minute penalty 1h; 100/day');
        $this->route('/own', 'own:api');

        self::assertSame('200 limit=3 remaining=2', self::summary($this->send('/own')));
        self::assertSame([200], $this->statuses(1, '/page'));
        self::assertSame([200, 429], $this->statuses(2, '/own'));
        self::assertSame([200], $this->statuses(1, '/own', ['HTTP_X_USER' => '1']));
        $this->travel(600);
        self::assertStringStartsWith('429 limit=3 remaining=0 retry=3000 ', self::summary($this->send('/own')));
    }

    public function testAThrottleThatAnotherPackageBoundIsKept(): void
    {
        $this->bootFrozen(installed: false);
        $this->app->bind(ThrottleRequests::class, fn () => fn () => response('', 418));
        $this->app->register(RateLimiterServiceProvider::class);
        $this->route('/page', 'throttle:1,1');

        self::assertSame([418], $this->statuses(1, '/page'));
    }

    public function testSomethingOtherThanALimitIsNamed(): void
    {
        $this->bootFrozen();
        $this->limit(fn () => 60);

        $this->expectExceptionMessage('must return limits, not int');
        $this->send('/page');
    }

    public function testLaravelsOwnMiddlewareRefusesOurLimit(): void
    {
        $this->boot(['cache' => ['default' => 'file']]);
        $this->limit(fn () => Throttle::to('1/minute'));

        $this->expectException(ConfigurationException::class);
        $this->expectExceptionMessage('RATELIMITER_DSN');
        $this->send('/page');
    }

    public static function outages(): array
    {
        return [['local', [200, 200, 429]], ['allow', [200, 200, 200]], ['deny', [503, 503, 503]]];
    }

    #[DataProvider('outages')]
    public function testAnOutageFollowsOnFailure(string $onFailure, array $statuses): void
    {
        $redis = new RedisServer();
        $this->boot(App::onRedis($redis, ['on_failure' => $onFailure]));
        $redis->kill();
        $log = ini_set('error_log', $this->app->storagePath('logs/php.log'));
        $this->limit(fn () => [Limit::perHour(9)->by('hour'), Limit::perMinute(2)->by('minute')]);

        self::assertSame($statuses, $this->statuses(3, '/page'));
        self::assertSame($onFailure === 'deny', RateLimiter::tooManyAttempts('login', 5));
        self::assertFalse(RateLimiter::resetAttempts('login'));
        self::assertStringContainsString('StoreException', file_get_contents(storage_path('logs/laravel.log')));
        ini_set('error_log', $log);
    }

    public function testTheDocumentedLimiters(): void
    {
        $this->bootFrozen();
        Docs::run('docs/laravel.md', 'Other algorithms');
        $this->route('/search', 'throttle:search');
        $this->route('/login', 'throttle:login');

        self::assertSame([200 => 50, 429 => 1], array_count_values($this->statuses(51, '/search')));
        self::assertSame([200 => 6], array_count_values($this->statuses(6, '/login?email=a')));
        self::assertSame([422 => 5, 429 => 1], array_count_values($this->statuses(6, '/login?email=a&status=422')));
        $this->travel(1800);
        self::assertSame('Try again later.', $this->send('/login?email=A')->getContent());
        self::assertSame([200], $this->statuses(1, '/login?email=b'));
    }

    private function limit(\Closure $limits): void
    {
        RateLimiter::for('api', $limits);
        $this->route('/page', 'throttle:api');
    }
}
