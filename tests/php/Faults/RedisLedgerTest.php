<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Tests\Support\FaultyProxy;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Wait;

/** Redis ends up with just what was admitted, whatever was frozen, lost or killed on the way. */
final class RedisLedgerTest extends RedisFaultCase
{
    #[TestWith(['deny', 0])]
    #[TestWith(['local', 17])]
    public function testAScriptThatRunsLateChargesNothing(string $mode, int $admitted): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($server->dsn(['on_failure' => $mode] + self::BRISK));
        $limiter->consume('key', '1000/month');
        $limiter->consume('spent', '1000/month', 1000);

        $server->freeze();
        $permit = $limiter->acquire('busy', 1);
        $decisions = array_map(fn () => $limiter->consume('key', '1000/month'), range(1, 17));
        self::assertFalse($limiter->consume('spent', '1000/month')->allowed);
        $permit?->release();
        $server->thaw();
        self::assertRecovers($limiter, 'other');

        self::assertCount($admitted, array_filter(array_column($decisions, 'allowed')));
        self::assertAdmitted(999 - $admitted, $limiter->peek('key', '1000/month'));
        self::assertNotNull($limiter->acquire('busy', 1));
    }

    public function testARefundCountsEvenIfItsHitWasPaidByACallThatTimedOut(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($server->dsn(self::BRISK));
        $policies = ['1000/month', '1000/day', '3/day burst 1000'];
        $limiter->consume('key', $limit = implode(';', $policies));

        $server->freeze();
        $decision = $limiter->consume('key', $limit, 900);
        $limiter->peek('key', $limit);
        self::assertTrue($decision->settle(50));
        $server->thaw();
        self::assertRecovers($limiter, 'other');

        array_map(fn ($policy) => self::assertAdmitted(949, $limiter->peek('key', $policy)), $policies);
    }

    public function testAPaymentWhoseAnswerIsLostCountsOnce(): void
    {
        $proxy = new FaultyProxy($server = new RedisServer());
        $limiter = new \RateLimiter($proxy->dsn(self::PATIENT));
        $otherHost = new \RateLimiter($server->dsn(self::PATIENT));
        $limit = '1000/month; 1000/day; 1000/30d approximate; 3/day burst 1000';
        $proxy->set('close');
        $limiter->peek('key', $limit);

        foreach ([990, 980] as $remaining) {
            array_map(fn () => $limiter->consume('key', $limit), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
            $isPaid = fn () => $otherHost->peek('key', $limit)->remaining <= $remaining;
            Wait::until(fn () => $limiter->peek('key', $limit) && $isPaid(), 'a payment');
        }
        $proxy->set('none');
        self::assertRecovers($limiter, 'other');

        self::assertAdmitted(980, $limiter->peek('key', $limit));
        foreach (explode(';', $limit) as $policy) {
            self::assertAdmitted(980, $otherHost->peek('key', $policy));
        }
    }

    public function testWorkersThatAreKilledWhilePayingLoseAndDoubleNothing(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($dsn = $server->dsn(['size' => '64M'] + self::PATIENT));
        [$keys, $limit] = [range(1, 3000), '10/month; 10/day'];
        $server->kill();
        $limiter->consumeEach($keys, $limit, 3);
        $server->start();

        $kills = 0;
        while (($before = $server->call('DBSIZE')) < 4 * count($keys)) {
            $worker = new Script('while (true) (new RateLimiter($dsn))->peek("other", "1/second");', ['dsn' => $dsn]);
            $worker->process->await(fn () => $server->call('DBSIZE') > $before, 'it paid some');
            $worker->process->signal(SIGKILL);
            $kills++;
        }

        self::assertGreaterThan(1, $kills);
        $otherHost = new \RateLimiter($server->dsn(['size' => '64M'] + self::PATIENT));
        foreach ([[$otherHost, '10/month'], [$otherHost, '10/day'], [$limiter, $limit]] as [$host, $policy]) {
            self::assertSame([7], array_unique(array_column($host->consumeEach($keys, $policy, 0), 'remaining')));
        }
    }
}
