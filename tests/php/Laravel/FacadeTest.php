<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiter as StockLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Support\Facades\RateLimiter as Facade;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Laravel\CacheRateLimiter;
use RateLimiter\Laravel\RateLimiterServiceProvider;
use RateLimiter\Tests\Support\Docs;

final class FacadeTest extends LaravelTestCase
{
    /** PHP does not pass a static call to `__callStatic` if an instance method has that name. */
    public function testTheExtensionsClassHidesNoMethodOfTheFacade(): void
    {
        $names = fn ($class) => preg_grep('/^[a-z]/', array_map(strtolower(...), get_class_methods($class)));
        $facade = [...$names(Facade::class), ...$names(StockLimiter::class)];

        self::assertContains('hit', $facade);
        self::assertContains('consume', $names(\RateLimiter::class));
        self::assertSame([], array_intersect($names(\RateLimiter::class), $facade));
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testTheGlobalAliasWorks(bool $installed): void
    {
        $this->bootFrozen(installed: $installed);
        \RateLimiter::for('api', fn () => Limit::perMinute(1));
        $this->route('/page', 'throttle:api');

        self::assertSame([200, 429], $this->statuses(2, '/page'));
        self::assertSame(1, \RateLimiter::hit('key'));
        self::assertSame(4, \RateLimiter::increment('key', amount: 3));
        self::assertSame(4, Facade::attempts('key'));
        self::assertTrue(\RateLimiter::tooManyAttempts('key', 4));
        self::assertSame('sent', \RateLimiter::attempt('other', 1, fn () => 'sent'));
    }

    public function testAnAttemptCountsWhileItRunsAndNotIfItThrows(): void
    {
        $this->bootFrozen();
        try {
            Facade::attempt('key', 1, fn () => throw new \DomainException());
            self::fail('The exception was lost');
        } catch (\DomainException) {
            self::assertSame(0, Facade::attempts('key'));
        }

        self::assertSame([false], Facade::attempt('key', 1, fn () => [Facade::attempt('key', 1, fn () => 'inner')]));
    }

    public function testUsageIsGivenBackDownToZero(): void
    {
        $this->bootFrozen();
        Facade::increment('key', 60, 3);

        self::assertSame(2, Facade::increment('key', 60, -1));
        self::assertSame(0, Facade::increment('key', 60, -5));
    }

    public function testTheFacadeCanBeMocked(): void
    {
        $this->bootFrozen();
        $this->route('/page', 'throttle:5,1');
        \RateLimiter::shouldReceive(['tooManyAttempts' => true, 'availableIn' => 9]);

        self::assertSame('9', $this->send('/page')->headers->get('Retry-After'));
        \Mockery::close();
    }

    public function testLimitersDefinedBeforeTheProviderAreKept(): void
    {
        $this->bootFrozen(installed: false);
        Facade::for('api', fn () => Limit::perMinute(1));
        $this->app->register(RateLimiterServiceProvider::class);
        $this->route('/page', 'throttle:api');

        self::assertInstanceOf(CacheRateLimiter::class, Facade::getFacadeRoot());
        self::assertSame([200, 429], $this->statuses(2, '/page'));
    }

    public function testAnAppsOwnLimiterIsKept(): void
    {
        $this->bootFrozen(installed: false);
        $own = new class ($this->app['cache.store']) extends StockLimiter {
        };
        $this->app->instance(StockLimiter::class, $own);
        $this->app->register(RateLimiterServiceProvider::class);
        $this->route('/page', 'throttle:1,1');

        self::assertSame([200, 429], $this->statuses(2, '/page'));
        self::assertSame(1, $own->attempts(sha1('|127.0.0.1')));
    }

    public function testTheDocumentedUseOfTheExtension(): void
    {
        $this->bootFrozen();
        Docs::run('docs/laravel.md', 'The extension itself');

        self::assertSame([200, 200, 429], $this->statuses(3, '/export'));
    }
}
