<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Decision;
use RateLimiter\Limit;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

final class VerbsTest extends TestCase
{
    #[DataProviderExternal(Stores::class, 'real')]
    public function testAForkedChildCannotRefundItsParentsCharge(string $store): void
    {
        $remaining = Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            [$first] = [$limiter->consume('k', '10/hour', 2), $limiter->consume('k', '10/hour', 8)];
            if (pcntl_fork() === 0) {
                $first->refund();
                exit;
            }
            pcntl_wait($status);
            $afterChild = $limiter->peek('k', '10/hour')->remaining;
            $first->refund();
            return [$afterChild, $limiter->peek('k', '10/hour')->remaining];
            PHP, ['dsn' => Stores::dsn($store)]);

        self::assertSame([0, 2], $remaining);
    }

    #[DataProviderExternal(Algorithms::class, 'onAllStores')]
    public function testConsumeChargesOnlyWhatItAdmits(string $store, string $limit): void
    {
        $limiter = Stores::limiter($store);

        self::assertDecision(true, 9, $limiter->consume('k', $limit));
        self::assertDecision(true, 2, $limiter->consume('k', $limit, 7));
        $denial = $limiter->consume('k', $limit, 3);
        self::assertDecision(false, 2, $denial);
        self::assertSame([10, (int) ceil($denial->delay)], [$denial->limit, $denial->retryAfter]);
        self::assertSame($denial->retryAfter, $denial->reset);
        self::assertDecision(true, 0, $limiter->consume('k', $limit, 2));
        self::assertDecision(true, 9, $limiter->consume('other', $limit));
    }

    #[DataProviderExternal(Algorithms::class, 'onAllStores')]
    public function testACostAboveTheCapacityIsAPlainDenial(string $store, string $limit): void
    {
        $limiter = Stores::limiter($store);

        foreach ([11, 2 ** 53 + 1, PHP_INT_MAX] as $cost) {
            $denial = $limiter->consume('k', $limit, $cost);
            self::assertDecision(false, 10, $denial);
            self::assertSame([null, INF], [$denial->retryAfter, $denial->delay]);
        }
    }

    #[DataProviderExternal(Algorithms::class, 'onAllStores')]
    public function testPeekAdjustAndReset(string $store, string $limit): void
    {
        $limiter = Stores::limiter($store);

        self::assertDecision(true, 10, $limiter->peek('k', $limit, 10));
        self::assertDecision(true, 4, $limiter->adjust('k', $limit, 6));
        self::assertDecision(false, 4, $limiter->peek('k', $limit, 5));
        self::assertDecision(false, 0, $limiter->adjust('k', $limit, 6));
        self::assertDecision(true, 3, $limiter->adjust('k', $limit, -5));
        self::assertDecision(true, 10, $limiter->adjust('k', $limit, PHP_INT_MIN));
        $limiter->adjust('k', $limit, PHP_INT_MAX);
        self::assertDecision(false, 0, $limiter->adjust('k', $limit, PHP_INT_MAX));
        $limiter->reset('k', $limit);
        self::assertDecision(true, 9, $limiter->consume('k', $limit));
    }

    #[DataProviderExternal(Algorithms::class, 'onAllStores')]
    public function testABlockIsNeverShortenedAndEndsWithAReset(string $store, string $limit): void
    {
        $limiter = Stores::limiter($store);
        $limiter->block('k', $limit, 9000);
        $limiter->block('k', $limit, 1);

        $denial = $limiter->consume('k', $limit);
        self::assertDecision(false, 0, $denial);
        self::assertEqualsWithDelta(9000, $denial->retryAfter, 60);
        $limiter->reset('k', $limit);
        self::assertDecision(true, 9, $limiter->consume('k', $limit));
    }

    #[DataProviderExternal(Algorithms::class, 'onAllStores')]
    public function testAChargeIsSettledOnce(string $store, string $limit): void
    {
        $limiter = Stores::limiter($store);

        $charge = $limiter->consume('k', $limit, 6);
        self::assertSame([true, false, false], [$charge->settle(2), $charge->settle(0), $charge->refund()]);
        self::assertTrue($limiter->consume('k', $limit, 5)->refund());
        self::assertFalse($limiter->peek('k', $limit)->refund());
        self::assertFalse($limiter->consume('k', $limit, 9)->refund());
        self::assertDecision(true, 8, $limiter->peek('k', $limit));
        self::assertTrue($limiter->consume('k', $limit)->settle(11));
        self::assertDecision(true, 1, $limiter->adjust('k', $limit, -4));
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testAPenaltyStartsWithTheFirstDenial(string $store): void
    {
        $limiter = Stores::limiter($store);
        $limiter->consume('k', '1/hour penalty 1d');

        self::assertEqualsWithDelta(86_400, $limiter->consume('k', '1/hour penalty 1d')->retryAfter, 60);
        self::assertEqualsWithDelta(86_400, $limiter->peek('k', '5/hour')->retryAfter, 60);
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testReserveTakesPlacesInAQueue(string $store): void
    {
        $limiter = Stores::limiter($store);
        $limit = '1/hour queue 2';

        self::assertSame(0.0, $limiter->reserve('k', $limit, 0)->delay);
        self::assertFalse($limiter->consume('k', $limit)->allowed);
        self::assertFalse($limiter->reserve('k', $limit, 60)->allowed);
        self::assertEqualsWithDelta(3600, $limiter->reserve('k', $limit, 86_400)->delay, 60);
        $last = $limiter->consumeAll(['k' => $limit], maxWait: 86_400);
        self::assertTrue($last->allowed);
        self::assertEqualsWithDelta(7200, $last->delay, 60);
        self::assertFalse($limiter->reserve('k', $limit, 86_400)->allowed);
        self::assertTrue($limiter->reserve('window', '1/hour', 86_400)->allowed);
        self::assertFalse($limiter->reserve('window', '1/hour', 86_400)->allowed);
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testConsumeAllIsAllOrNothingWithCostsByKey(string $store): void
    {
        $limiter = Stores::limiter($store);
        $limits = ['count' => '10/hour as count', 'bytes' => '100/1000h bucket as bytes', 7 => Limit::parse('5/hour')];
        $remaining = fn () => array_map(
            fn ($key) => $limiter->peek($key, $limits[$key])->remaining,
            array_keys($limits),
        );

        $charge = $limiter->consumeAll($limits, ['bytes' => 60, 7 => 2]);
        self::assertDecision(true, 3, $charge);
        $byKey = array_map(fn ($decision) => $decision->remaining, $charge->byKey());
        self::assertSame(['count' => 9, 'bytes' => 40, 7 => 3], $byKey);
        self::assertTrue($limiter->consumeAll([])->allowed);
        self::assertSame(['bytes'], $limiter->consumeAll($limits, ['bytes' => 60])->violated());
        self::assertSame([9, 40, 3], $remaining());
        self::assertTrue($charge->settle(['bytes' => 10]));
        self::assertSame([9, 90, 3], $remaining());
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testACounterNamedTwiceIsChargedOnce(string $store): void
    {
        $limiter = Stores::limiter($store);

        self::assertDecision(true, 1, $limiter->consume('k', '10/hour; 2/hour'));
        self::assertDecision(true, 9, $limiter->peek('k', '10/hour'));
        self::assertDecision(true, 10, $limiter->peek('k', '10/hour as apart'));
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testConsumeEachDecidesInOrderUnderTheInputsKeys(string $store): void
    {
        $limiter = Stores::limiter($store);
        $allowed = fn (array $keys) => array_map(fn ($each) => $each->allowed, $limiter->consumeEach($keys, '1/hour'));

        self::assertSame([], $allowed([]));
        self::assertSame(
            ['x' => true, 9 => true, 'y' => false, 2 => false],
            $allowed(['x' => 'a', 9 => 5, 'y' => 'a', 2 => '5']),
        );
        $many = range(100, 2599);
        self::assertSame(
            [...array_fill(0, 2500, true), ...array_fill(0, 2500, false)],
            $allowed([...$many, ...$many]),
        );
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testTheShorthandsShareCountersWithTheirLongForms(string $store): void
    {
        $limiter = Stores::limiter($store);
        $window = 3_600_000;

        $first = ['allowed' => true, 'remaining' => 99, 'reset' => 60, 'retryAfter' => null];
        self::assertSame($first, $limiter->check(1));
        self::assertNull($limiter->increment('k', $window));
        self::assertSame(3, $limiter->check('k', 5, $window)['remaining']);
        self::assertDecision(true, 3, $limiter->peek('k', '5/1000h'));
        self::assertSame(4, $limiter->hit('k', windowSeconds: $window, limit: 5)['remaining']);
        self::assertDecision(true, 4, $limiter->peek('k', '5/1000h fixed'));
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testStatsCountDecisions(string $store): void
    {
        $limiter = Stores::limiter($store);
        $limiter->consumeEach(['a', 'a', 'b'], '1/hour');
        $limiter->consume('a', '1/hour');
        $limiter->consume('c', '1/hour');

        $expected = ['allowed' => 3, 'denied' => 2, 'degraded' => 0, 'errors' => 0, 'evictions' => 0];
        self::assertSame($expected, array_intersect_key($limiter->stats(), $expected));
    }

    private static function assertDecision(bool $allowed, int $remaining, Decision $decision): void
    {
        self::assertSame(
            compact('allowed', 'remaining') + ['degraded' => false],
            ['allowed' => $decision->allowed, 'remaining' => $decision->remaining, 'degraded' => $decision->degraded],
        );
    }
}
