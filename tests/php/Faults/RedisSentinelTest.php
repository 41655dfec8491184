<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Tests\Support\Load;
use RateLimiter\Tests\Support\RedisSentinel;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Wait;

final class RedisSentinelTest extends RedisFaultCase
{
    #[TestWith(['kill'])]
    #[TestWith(['freeze'])]
    public function testEveryWorkerFollowsAFailoverUnderLoad(string $fault): void
    {
        $group = new RedisSentinel();
        $load = new Load($dsn = $group->dsn(self::BRISK), ['key'], self::ROOMY);

        $group->master->$fault();
        $load->awaitRound();
        $group->failOver();
        $report = $load->finish();

        self::assertGreaterThan(0, $report['degraded']['key']);
        self::assertLessThan(self::RECOVERY, $report['recovery']);
        self::assertLessThan(self::LONGEST_CALL, $report['slowest']);
        self::assertLessThan(1_000_000, (new \RateLimiter($dsn))->peek('key', self::ROOMY)->remaining);
    }

    public function testWorkersLeaveAReplacedMasterThatStillTakesWrites(): void
    {
        $group = new RedisSentinel();
        $load = new Load($group->dsn(self::PATIENT), ['key'], self::ROOMY);

        $group->failOver();
        $start = microtime(true);
        Wait::until(function () use ($group, $load) {
            $writes = $group->master->info('rdb_changes_since_last_save');
            $load->awaitRound();

            return $writes === $group->master->info('rdb_changes_since_last_save');
        }, 'the workers to leave');

        self::assertLessThan(1 + self::RECOVERY, microtime(true) - $start);
        self::assertSame('master', $group->master->info('role'));
        $load->finish();
    }

    public function testADemotedMasterWithItsSocketOpenCostsNoDecision(): void
    {
        $group = new RedisSentinel();
        $group->sentinel->call('SENTINEL', 'REMOVE', 'main');
        $monitor = fn ($master) => $group->sentinel->call('SENTINEL', 'MONITOR', 'main', '127.0.0.1', $master->port, 1);
        $monitor($group->master);
        $limiter = new \RateLimiter($group->dsn(self::PATIENT));
        $limiter->consume('key', '5/hour');
        Wait::until(fn () => $group->replica->call('DBSIZE'), 'replication');

        $group->sentinel->call('SENTINEL', 'REMOVE', 'main');
        $group->replica->call('REPLICAOF', 'NO', 'ONE');
        $group->master->call('REPLICAOF', '127.0.0.1', $group->replica->port);
        $monitor($group->replica);

        self::assertAdmitted(3, $limiter->consume('key', '5/hour'));
        self::assertSame([], $this->outageLines());
    }

    public function testSentinelsThatAreDownOrSilentArePassedOver(): void
    {
        $group = new RedisSentinel();
        [$down, $silent] = [new RedisServer(), new RedisServer()];
        $down->kill();
        $silent->freeze();

        $dsn = $group->dsn(['timeout' => 1, 'connect_timeout' => 2], [$down->port, $silent->port]);

        self::assertAdmitted(4, (new \RateLimiter($dsn))->consume('key', '5/hour'));
    }

    public function testAKnownMasterServesWithNoSentinelUp(): void
    {
        $group = new RedisSentinel();
        $limiter = new \RateLimiter($group->dsn(self::PATIENT));
        $limiter->consume('key', '5/hour');

        $group->sentinel->kill();
        $group->master->call('CLIENT', 'KILL', 'TYPE', 'normal');
        usleep(1_100_000);

        self::assertAdmitted(3, $limiter->consume('key', '5/hour'));
        self::assertDegradesInTime(new \RateLimiter($group->dsn(self::BRISK)));
    }

    public function testMistakesThrow(): void
    {
        $group = new RedisSentinel('data', 'watch');

        $this->assertMisconfigured('no master named "other"', str_replace('/main', '/other', $group->dsn()));
        $this->assertMisconfigured("{$group->sentinel->port} refused", $group->dsn(['sentinel_password' => 'data']));
        $this->assertMisconfigured("{$group->master->port} refused", $group->dsn(['password' => 'watch']));
        $this->assertMisconfigured('sentinel_password', $group->dsn(['sentinel_password' => '']));
    }
}
