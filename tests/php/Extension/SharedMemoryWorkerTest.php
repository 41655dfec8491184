<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

/** Shared memory under workers that die, stall or flood it. */
final class SharedMemoryWorkerTest extends TestCase
{
    public function testAThousandKillsInMidCallLeaveNoLockHeldAndNoCounterCorrupt(): void
    {
        $limits = Algorithms::limits(1 << 40);
        unset($limits['bucket']);
        $dsn = Stores::dsn('shm', ['timeout' => 10, 'on_failure' => 'throw']);
        $limiter = new \RateLimiter($dsn);
        $bystanders = range(1, 500);
        $limiter->consumeEach($bystanders, '10/hour', 3);

        $history = Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            mt_srand(1);
            for ($history = []; count($history) < 1000;) {
                [$here, $there] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
                if (($worker = pcntl_fork()) === 0) {
                    for ($turn = 0; true; $turn++) {
                        $limiter->consumeAll($limits, 7);
                        $limiter->consume('churning', '200/ms');
                        $limiter->acquire('permits', 50, 0.001);
                        $turn % 40 === 39 && $limiter->reset('churning', '200/ms');
                        $turn === 0 && fwrite($there, '.');
                    }
                }
                fclose($there);
                fread($here, 1);
                usleep(mt_rand(0, 300));
                posix_kill($worker, SIGKILL);
                pcntl_waitpid($worker, $status);
                pcntl_wtermsig($status) === SIGKILL || throw new Exception("A worker ended by itself: $status");
                $used = fn ($key) => (1 << 40) - $limiter->peek($key, $limits[$key])->remaining;
                $history[] = array_map($used, array_keys($limits));
            }
            return $history;
            PHP, compact('dsn', 'limits'));

        $before = array_fill(0, count($limits), 0);
        foreach ($history as $kill => $used) {
            $calls = array_map(fn ($now, $then) => ($now - $then) / 7, $used, $before);
            // Each counter took whole calls, and only the last call may have reached some and not others.
            $sound = array_filter($calls, is_int(...)) === $calls && min($calls) >= 1 && max($calls) - min($calls) <= 1;
            self::assertTrue($sound, "Kill $kill: " . json_encode($calls));
            $before = $used;
        }
        $remaining = array_column($limiter->consumeEach($bystanders, '10/hour'), 'remaining');
        self::assertSame(array_fill(0, 500, 6), $remaining);
        usleep(5000);
        self::assertSame(200, $limiter->peek('churning', '200/ms')->remaining);
        self::assertCount(50, array_filter(range(1, 60), fn () => $limiter->acquire('permits', 50)));
    }

    public function testAStoppedLockHolderDoesNotHangTheRest(): void
    {
        $dsn = Stores::dsn('shm', ['timeout' => 0.05, 'on_failure' => 'deny']);
        $limit = '1000000000/hour; 1000000000/day; 1000000000/week';
        $limiter = new \RateLimiter($dsn, ['timeout' => 10]);
        $holder = new Script(<<<'PHP'
            for ($limiter = new RateLimiter($dsn); true;) $limiter->consume('k', $limit);
            PHP, compact('dsn', 'limit'));
        $holder->process->await(fn () => $limiter->peek('k', $limit)->reset > 0, 'it charged');
        $caller = new Script(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            do {
                posix_kill($holder, SIGCONT);
                usleep(300);
                posix_kill($holder, SIGSTOP);
                usleep(300);
                $start = microtime(true);
                $decision = $limiter->consume('k', $limit);
            } while (!$decision->degraded);
            return [$decision->allowed, microtime(true) - $start];
            PHP, compact('dsn', 'limit') + ['holder' => $holder->process->pid]);

        [$allowed, $seconds] = $caller->result(60);
        self::assertFalse($allowed);
        self::assertLessThan(3, $seconds);
        $holder->process->signal(SIGCONT);
        $isNormal = 'return !(new RateLimiter($dsn))->consume("k", $limit)->degraded;';
        Wait::until(fn () => Script::run($isNormal, ['dsn' => $dsn, 'limit' => $limit]), 'normal service');
    }

    public function testAMillionFreshKeysForgiveNobody(): void
    {
        $dsn = Stores::dsn('shm');
        $limiter = new \RateLimiter($dsn);
        $limiter->consume('exhausted', '5/hour', 5);
        $limiter->block('blocked', '5/hour', 3600);
        $limiter->consume('quota', '100000/month', 3);

        Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            for ($key = 0; $key < 1_000_000; $key++) $limiter->consume($key, '5/hour', $key % 4 + 1);
            PHP, compact('dsn'));

        self::assertGreaterThan(900_000, $limiter->stats()['evictions']);
        self::assertFalse($limiter->peek('exhausted', '5/hour')->allowed);
        self::assertFalse($limiter->peek('blocked', '5/hour')->allowed);
        self::assertSame(99_997, $limiter->peek('quota', '100000/month')->remaining);
    }

    public function testATableFullOfExhaustedKeysServesNewOnesAndSaysSo(): void
    {
        $flood = new Script(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            $limiter->consumeEach(range(1, 100_000), '1/hour');
            return $limiter->stats();
            PHP, ['dsn' => Stores::dsn('shm', ['size' => '1M'])], ['log_errors' => '1', 'memory_limit' => '1G']);

        $counts = $flood->result();
        self::assertSame([100_000, 0], [$counts['allowed'], $counts['degraded']]);
        self::assertGreaterThan(90_000, $counts['evictions']);
        self::assertSame(1, substr_count($flood->process->errors(), 'shared memory is full'));
    }

    public function testBusyKeysThatOutgrowTheMemoryAreNeverAdmittedMore(): void
    {
        $counts = Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            for ($round = 0; $round < 1010; $round++) $limiter->consumeEach(range(1, 500), '1000/hour');
            return $limiter->stats();
            PHP, ['dsn' => Stores::dsn('shm')]);

        self::assertSame([500_000, 0], [$counts['allowed'], $counts['evictions']]);
    }

    public function testTheDefaultSizeHoldsAHundredThousandKeysOfAFewHits(): void
    {
        $limiter = new \RateLimiter('shm://' . TempDir::create() . '/default');
        for ($hit = 0; $hit < 300_000; $hit++) {
            $limiter->consume($hit % 100_000, '100/hour');
        }

        self::assertSame([300_000, 0], [$limiter->stats()['allowed'], $limiter->stats()['evictions']]);
    }
}
