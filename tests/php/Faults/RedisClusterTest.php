<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Tests\Support\Load;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Wait;

final class RedisClusterTest extends RedisFaultCase
{
    public function testOneKeysLimitsAreOneAtomicCallWhateverItsBytes(): void
    {
        $keys = ['{', '}', '{}', '}{', 'a{b}c', '{a}{b}', '}a', "\0\xff\r\n", str_repeat('}{', 5_000)];
        foreach (['plain:', '{app}:', 'open{', 'close}'] as $prefix) {
            $limiter = new \RateLimiter(self::sharedDsn($prefix));
            $limiter->consumeEach(range(1, 30), '1/hour');
            foreach ($keys as $key) {
                $trips = $limiter->stats()['round_trips'];
                self::assertAdmitted(1, $limiter->consume($key, '2/hour; 3/day; 4/week bucket; 5/year'));
                self::assertSame($trips + 1, $limiter->stats()['round_trips']);
            }
        }
    }

    public function testABatchIsOneRoundTripToEachNode(): void
    {
        $limiter = new \RateLimiter(self::sharedDsn());
        $limiter->consumeEach(range(1, 30), '1/hour');
        $trips = $limiter->stats()['round_trips'];

        $decisions = $limiter->consumeEach([...range(1, 1_500), ...range(1, 1_500)], '3/day');

        $expected = [...array_fill(0, 1_500, 2), ...array_fill(0, 1_500, 1)];
        self::assertSame($expected, array_column($decisions, 'remaining'));
        self::assertSame($trips + 3, $limiter->stats()['round_trips']);
    }

    public function testADenialAcrossSlotsGivesBackWhatItTook(): void
    {
        $limiter = new \RateLimiter(self::sharedDsn());
        $limits = ['a' => '5/hour', 'b' => '5/day fixed unaligned', 'c' => '5/day bucket', 'd' => '5/day approximate'];
        $limiter->consume('full', '1/hour');

        $decision = $limiter->consumeAll($limits + ['full' => '1/hour'], ['a' => 2]);

        self::assertSame([false, false], [$decision->allowed, $decision->degraded]);
        foreach ($limits as $key => $limit) {
            self::assertAdmitted(5, $limiter->peek($key, $limit));
        }
    }

    public function testRacingCallsAcrossSlotsNeverOverAdmit(): void
    {
        $dsn = self::sharedDsn();

        $admitted = array_sum(Script::race(8, <<<'PHP'
            $limits = ["user $worker" => '1000/hour', 'site' => '200/hour', 'tenant' => '100/hour'];
            return count(array_filter(range(1, 50), fn () => (new RateLimiter($dsn))->consumeAll($limits)->allowed));
            PHP, ['dsn' => $dsn]));

        self::assertSame(100, $admitted);
        self::assertAdmitted(100, (new \RateLimiter($dsn))->peek('site', '200/hour'));
    }

    public function testAChargeThatIsGivenBackEarnsNobodyAPenalty(): void
    {
        $limiter = new \RateLimiter($dsn = self::sharedDsn());
        $limiter->consume('full', '1/hour');
        [$limit, $slowNode] = ['1/hour penalty 1d', self::owner(RedisCluster::shared(), $dsn, 'full')];
        $key = self::keyNotOn($slowNode, RedisCluster::shared(), $dsn);
        $caller = new Script(<<<'PHP'
            ($limiter = new RateLimiter($dsn))->consumeEach(range(1, 30), '1/hour');
            echo 'connected';
            fgets(STDIN);
            return $limiter->consumeAll([$key => $limit, 'full' => '1/hour'])->allowed;
            PHP, ['dsn' => $dsn, 'key' => $key, 'limit' => $limit]);
        $caller->process->awaitOutput('connected');

        $slowNode->freeze();
        try {
            $caller->process->write("\n");
            Wait::until(fn () => $limiter->peek($key, $limit)->remaining === 0, 'the charge');
            self::assertFalse($limiter->consume($key, $limit)->allowed);
        } finally {
            $slowNode->thaw();
        }

        self::assertFalse($caller->result());
        self::assertAdmitted(0, $limiter->consume($key, $limit));
    }

    #[TestWith(['freeze', 'thaw'])]
    #[TestWith(['kill', 'start'])]
    public function testADeadShardDegradesOnlyItsOwnKeys(string $break, string $mend): void
    {
        $cluster = new RedisCluster();
        $limiter = new \RateLimiter($dsn = $cluster->dsn(['on_failure' => 'deny'] + self::BRISK));
        $keys = array_map(fn ($number) => "key $number", range(1, 30));
        $dead = $cluster->primaries[0];
        $isLost = array_map(fn ($key) => self::owner($cluster, $dsn, $key) === $dead, $keys);
        [$lost, $kept] = [$keys[array_search(true, $isLost)], $keys[array_search(false, $isLost)]];
        array_map(fn ($node) => $node->call('SCRIPT', 'FLUSH'), $cluster->primaries);
        $dead->$break();

        self::assertFalse($limiter->consumeAll([$kept => '1/day', $lost => '1/day'])->allowed);
        self::assertAdmitted(1, $limiter->peek($kept, '1/day'));
        for ($batch = 0; $batch < 3; $batch++) {
            self::assertSame($isLost, array_column($limiter->consumeEach($keys, self::ROOMY), 'degraded'));
        }
        $newWorker = 'return (new RateLimiter($dsn, ["connect_timeout" => 2]))->consume($key, "5/day")->degraded;';
        self::assertFalse(Script::run($newWorker, ['dsn' => $dsn, 'key' => $kept]));

        $dead->$mend();
        Wait::until(fn () => str_contains($dead->call('CLUSTER', 'INFO'), 'cluster_state:ok'), 'it to rejoin');
        self::assertRecovers($limiter, $lost);
        self::assertSame(['started', 'ended'], $this->outageLines());
    }

    public function testEveryWorkerFollowsAFailoverUnderLoad(): void
    {
        $cluster = new RedisCluster(withReplicas: true);
        $keys = array_map(fn ($number) => "key $number", range(1, 12));
        $load = new Load($cluster->dsn(self::BRISK), $keys, self::ROOMY);

        foreach (['kill', 'freeze'] as $shard => $fault) {
            $cluster->primaries[$shard]->$fault();
            $load->awaitRound();
            $cluster->replicas[$shard]->call('CLUSTER', 'FAILOVER', 'TAKEOVER');
            $promoted = "/:{$cluster->replicas[$shard]->port}@\\S+ master /";
            Wait::until(fn () => preg_match($promoted, $cluster->primaries[2]->call('CLUSTER', 'NODES')), 'the news');
        }
        $report = $load->finish();

        self::assertNotEmpty($report['degraded']);
        self::assertLessThan(self::RECOVERY, $report['recovery']);
        self::assertLessThan(self::LONGEST_CALL, $report['slowest']);
    }

    public function testLiveReshardingAdmitsExactlyTheLimit(): void
    {
        $cluster = new RedisCluster(2);
        [$keys, $limit] = [['a', 'b', 'c'], '600/hour; 700/day fixed unaligned'];
        $load = new Load($dsn = $cluster->dsn(self::PATIENT), $keys, $limit);
        $limiter = new \RateLimiter($dsn);

        $moves = 0;
        do {
            foreach ($cluster->primaries as $shard => $from) {
                $slots = array_map(fn ($key) => $from->call('CLUSTER', 'KEYSLOT', $key), $from->call('KEYS', '*'));
                foreach (array_unique($slots) as $slot) {
                    $cluster->moveSlot($slot, $from, $cluster->primaries[1 - $shard], fn () => usleep(3_000));
                    $moves++;
                }
            }
        } while (array_filter($keys, fn ($key) => $limiter->peek($key, $limit)->allowed));
        $report = $load->finish();

        self::assertGreaterThanOrEqual(3, $moves);
        self::assertSame([['a' => 600, 'b' => 600, 'c' => 600], []], [$report['admitted'], $report['degraded']]);
    }

    public function testACounterCanBeEmptiedWhileItsSlotIsInTransit(): void
    {
        $cluster = new RedisCluster(2);
        $limiter = new \RateLimiter($dsn = $cluster->dsn(self::PATIENT));
        $limits = ['5/hour', '5/day fixed unaligned', '5/hour bucket', '5/day approximate; 9/day approximate'];
        $limiter->consume('key', $resetLimit = '3/week; 4/week');
        $limiter->consume('key', $adjustedLimit = '3/2h', 2);
        $charges = array_map(fn ($limit) => $limiter->consume('key', $limit), $limits);
        $from = self::owner($cluster, $dsn, 'key');
        $to = $cluster->primaries[$from === $cluster->primaries[0] ? 1 : 0];

        $slot = $from->call('CLUSTER', 'KEYSLOT', 'key');
        $to->call('CLUSTER', 'SETSLOT', $slot, 'IMPORTING', $from->call('CLUSTER', 'MYID'));
        $from->call('CLUSTER', 'SETSLOT', $slot, 'MIGRATING', $to->call('CLUSTER', 'MYID'));
        $limiter->reset('key', $resetLimit);

        self::assertAdmitted(3, $limiter->adjust('key', $adjustedLimit, -2));
        self::assertSame([true, true, true, true], array_map(fn ($charge) => $charge->refund(), $charges));
        self::assertSame([], preg_grep('/=find/', $from->call('KEYS', '*'), PREG_GREP_INVERT));
    }

    private static function sharedDsn(string $prefix = ''): string
    {
        return RedisCluster::shared()->dsn(['prefix' => bin2hex(random_bytes(4)) . $prefix] + self::PATIENT);
    }

    /** The node on which a hit on the key makes a counter. */
    private static function owner(RedisCluster $cluster, string $dsn, string $key): RedisServer
    {
        $name = 'find' . bin2hex(random_bytes(4));
        (new \RateLimiter($dsn))->consume($key, "1/hour as $name");

        return current(array_filter($cluster->primaries, fn ($node) => $node->call('KEYS', "*$name*")));
    }

    private static function keyNotOn(RedisServer $node, RedisCluster $cluster, string $dsn): string
    {
        for ($number = 1; self::owner($cluster, $dsn, "key $number") === $node; $number++) {
            continue;
        }

        return "key $number";
    }
}
