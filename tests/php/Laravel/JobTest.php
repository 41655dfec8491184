<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Queue\Middleware\RateLimited as StockRateLimited;
use Illuminate\Support\Facades\RateLimiter;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Laravel\RateLimited;
use RateLimiter\Tests\Support\Docs;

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

    private static function dispatch(object $middleware, string ...$customers): array
    {
        ReportJob::$events = [];
        foreach ($customers as $customer) {
            dispatch((new ReportJob($customer))->through([$middleware]));
        }

        return ReportJob::$events;
    }
}
