<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\TestCase;

final class DenyCacheTest extends TestCase
{
    private const LIMIT = '5/hour';

    public function testAFloodIsDeniedWithoutRedis(): void
    {
        $limiter = (new Hosts([]))->limiter();

        self::assertLessThan(500, Hosts::roundTrips($limiter, self::LIMIT, 5000));
        $denial = $limiter->consume('k', self::LIMIT);
        self::assertSame([false, 0, false], [$denial->allowed, $denial->remaining, $denial->degraded]);
        self::assertEqualsWithDelta(3600, $denial->retryAfter, 60);
        self::assertSame([self::LIMIT], $denial->violated());
        self::assertSame(4996, $limiter->stats()['denied']);
    }

    public function testAFewDenialsAlwaysAskRedis(): void
    {
        $limiter = (new Hosts([]))->limiter();
        $limiter->consume('k', self::LIMIT, 5);

        self::assertSame(15, Hosts::roundTrips($limiter, self::LIMIT, 15));
    }

    public function testZeroTurnsItOff(): void
    {
        $limiter = self::flooded(new Hosts(['deny_cache' => 0]));

        self::assertSame(100, Hosts::roundTrips($limiter, self::LIMIT, 100));
    }

    public function testItAnswersOnlyForTheSameKeyLimitAndPrefix(): void
    {
        $dsn = (new Hosts(['deny_cache' => 10]))->dsn();
        $limiter = new \RateLimiter($dsn);
        $limiter->consume('k', self::LIMIT, 4);
        array_map(fn () => $limiter->consume('k', self::LIMIT, 2), range(1, 100));

        self::assertTrue($limiter->consume('k', self::LIMIT)->allowed);
        self::assertTrue($limiter->consume('other', self::LIMIT, 2)->allowed);
        self::assertTrue($limiter->consume('k', '7/hour', 2)->allowed);
        self::assertTrue((new \RateLimiter($dsn, ['prefix' => uniqid()]))->consume('k', self::LIMIT, 2)->allowed);
    }

    public function testAResetAdjustmentOrRefundOnThisHostClearsItAtOnce(): void
    {
        $clears = [
            'reset' => fn ($limiter) => $limiter->reset('k', self::LIMIT),
            'adjust' => fn ($limiter) => $limiter->adjust('k', '9/hour', -1),
            'refund' => fn ($limiter, $charge) => $charge->refund(),
        ];
        foreach ($clears as $name => $clear) {
            $limiter = (new Hosts(['deny_cache' => 10]))->limiter();
            $charge = $limiter->consume('k', self::LIMIT);
            Hosts::admitted($limiter, self::LIMIT, 100);
            $clear($limiter, $charge);

            self::assertTrue($limiter->consume('k', self::LIMIT)->allowed, $name);
        }
    }

    public function testAResetOnAnotherHostShowsInAPeekAtOnceAndInAHitSoon(): void
    {
        $hosts = new Hosts([]);
        $limiter = self::flooded($hosts);
        $hosts->limiter()->reset('k', self::LIMIT);

        self::assertTrue($limiter->peek('k', self::LIMIT)->allowed);
        usleep(110_000);
        self::assertTrue($limiter->consume('k', self::LIMIT)->allowed);
    }

    public function testItNeverOutlastsTheRetryTime(): void
    {
        $limiter = (new Hosts(['deny_cache' => 10]))->limiter();
        Hosts::admitted($limiter, '1/200ms', 100);
        usleep(210_000);

        self::assertTrue($limiter->consume('k', '1/200ms')->allowed);
    }

    public function testFloodingHostsAreAdmittedExactlyTheLimit(): void
    {
        $admitted = (new Hosts([]))->race(<<<'PHP'
            return RateLimiter\Tests\Extension\Hosts::admitted($limiter, '500/hour', 5000);
            PHP);

        self::assertSame(500, array_sum($admitted));
    }

    private static function flooded(Hosts $hosts): \RateLimiter
    {
        $limiter = $hosts->limiter();
        Hosts::admitted($limiter, self::LIMIT, 100);

        return $limiter;
    }
}
