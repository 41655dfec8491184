<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Queue\Middleware\RateLimited as StockRateLimited;
use Illuminate\Queue\Middleware\RateLimitedWithRedis as StockWithRedis;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Laravel\RateLimited;
use RateLimiter\Laravel\RateLimitedWithRedis;
use RateLimiter\Laravel\Throttle;
use RateLimiter\Limit as OurLimit;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\RedisServer;

/** Jobs go through Laravel's queue, serialized with their middleware. */
final class JobTest extends LaravelTestCase
{
    #[TestWith([StockRateLimited::class, false])]
    #[TestWith([StockRateLimited::class, true])]
    #[TestWith([RateLimited::class, false])]
    #[TestWith([RateLimited::class, true])]
    public function testAJobOverTheLimitIsReleasedAsInLaravel(string $class, bool $installed): void
    {
        $this->bootFrozen(installed: $installed);
        RateLimiter::for('reports', fn ($job) => Limit::perMinute(1)->by($job->customer));

        self::assertSame(['ran', 'released for 63', 'ran'], self::dispatch(new $class('reports'), 'a', 'a', 'b'));
        $this->travel(20);
        self::assertSame(['released for 43'], self::dispatch(new $class('reports'), 'a'));
        self::assertSame([], self::dispatch((new $class('reports'))->dontRelease(), 'a'));
        RateLimiter::clear(md5('reportsa'));
        self::assertSame(['ran'], self::dispatch(new $class('reports'), 'a'));
    }

    public static function ourLimits(): array
    {
        return [
            'text' => [fn () => '1/10s burst 2; 3/hour'],
            'a Limit' => [fn () => OurLimit::parse('1/10s burst 2; 3/hour')],
            'mixed' => [fn () => [Throttle::to('1/10s burst 2')->by('all'), Limit::perHour(3)]],
        ];
    }

    #[DataProvider('ourLimits')]
    public function testLaravelsOwnMiddlewareTakesOurLimits(\Closure $limits): void
    {
        $this->bootFrozen();
        RateLimiter::for('reports', $limits);

        self::assertSame(['ran'], self::dispatch(new RateLimited('reports'), 'a'));
        self::assertSame(['ran', 'released for 13'], self::dispatch(new StockRateLimited('reports'), 'b', 'c'));
        $this->travel(10);
        self::assertSame(['ran'], self::dispatch(new StockRateLimited('reports'), 'a'));
        $this->travel(20);
        self::assertSame(['released for 3573'], self::dispatch(new StockRateLimited('reports'), 'a'));
    }

    public function testLaravelsRedisMiddlewareCountsOurLimitAsAWindow(): void
    {
        $this->bootWithTwoConnections(installed: true);
        RateLimiter::for('reports', fn () => '9/minute; 2/hour');

        self::assertSame(['ran', 'ran', 'released'], self::outcomes(new StockWithRedis('reports'), 3));
    }

    #[TestWith([StockWithRedis::class, false])]
    #[TestWith([RateLimitedWithRedis::class, false])]
    #[TestWith([RateLimitedWithRedis::class, true])]
    public function testEachRedisConnectionHasCountersOfItsOwn(string $class, bool $installed): void
    {
        if (!$installed && !method_exists(StockWithRedis::class, 'connection')) {
            self::markTestSkipped('This Laravel has no connection().');
        }
        $this->bootWithTwoConnections($installed);
        RateLimiter::for('reports', fn () => Limit::perHour(1));

        self::assertSame(['ran', 'released'], self::outcomes(new $class('reports'), 2));
        self::assertSame(['ran', 'released'], self::outcomes((new $class('reports'))->connection('cache'), 2));
        self::assertSame(['released'], self::outcomes(new $class('reports', 'cache'), 1));
        self::assertSame([], self::outcomes((new $class('reports', 'default'))->dontRelease(), 1));
        self::assertSame(['ran'], self::outcomes(new RateLimited('reports'), 1));
        self::assertSame(['released'], self::outcomes((new RateLimited('reports'))->connection('cache'), 1));
    }

    public function testReleaseAfter(): void
    {
        if (!method_exists(StockRateLimited::class, 'releaseAfter')) {
            self::markTestSkipped('This Laravel has no releaseAfter().');
        }
        $this->bootFrozen();
        RateLimiter::for('reports', fn () => '1/minute');
        self::dispatch(new RateLimited('reports'), 'a');
        (new RateLimited('reports'))->releaseAfter(5)->handle(new ReportJob(), fn ($job) => $job->handle());

        self::assertSame(['ran', 'released for 5'], ReportJob::$events);
    }

    public function testAJobWaitsForTheLastLimitToHaveRoom(): void
    {
        $this->bootFrozen();
        RateLimiter::for('reports', fn () => [Limit::perMinute(1)->by('minute'), Limit::perHour(1)->by('hour')]);
        RateLimiter::for('paused', fn () => Limit::perMinute(0));

        self::assertSame(['ran', 'released for 3603'], self::dispatch(new RateLimited('reports'), 'a', 'a'));
        self::assertSame(['released for 63'], self::dispatch(new RateLimited('paused'), 'a'));
    }

    public function testNoLimitAndNoLimiterLetJobsRun(): void
    {
        $this->bootFrozen();
        RateLimiter::for('reports', fn () => Limit::none());

        self::assertSame(['ran', 'ran'], self::dispatch(new RateLimited('reports'), 'a', 'a'));
        self::assertSame(['ran', 'ran'], self::dispatch(new RateLimited('unknown'), 'a', 'a'));
    }

    public function testTheDocumentedJob(): void
    {
        $this->bootFrozen();
        $job = Docs::run('docs/laravel.md', 'Jobs')['job'];

        self::assertSame(['ran', 'ran', 'released for 4'], self::dispatch($job->middleware()[0], 'a', 'b', 'c'));
    }

    private function bootWithTwoConnections(bool $installed): void
    {
        $config = App::onRedis(RedisServer::shared());
        $redis = &$config['database']['redis'];
        $redis['options']['prefix'] = $config['cache']['prefix'];
        $redis['default'] = ['database' => 1] + $redis['cache'];
        $this->boot($config, $installed);
    }

    private static function outcomes(object $middleware, int $jobs): array
    {
        return preg_replace('/ for \d+/', '', self::dispatch($middleware, ...array_fill(0, $jobs, 'a')));
    }

    private static function dispatch(object $middleware, string ...$customers): array
    {
        ReportJob::$events = [];
        foreach ($customers as $customer) {
            dispatch((new ReportJob($customer))->through([$middleware]));
        }

        return ReportJob::$events;
    }
}
