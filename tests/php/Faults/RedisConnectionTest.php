<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Wait;

/** What may happen to a connection without costing a decision. */
final class RedisConnectionTest extends RedisFaultCase
{
    public function testAConnectionClosedWhileIdle(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($server->dsn(self::PATIENT));

        for ($left = 49; $left >= 0; $left--) {
            self::assertAdmitted($left, $limiter->consume('key', '50/hour'));
            self::assertSame(1, $server->call('CLIENT', 'KILL', 'TYPE', 'normal'));
        }
        self::assertSame(0, $limiter->stats()['errors']);
    }

    public function testARestartBetweenCalls(): void
    {
        $server = new RedisServer(password: 'secret');
        $limiter = new \RateLimiter($server->dsn(['db' => 3] + self::PATIENT));
        $limiter->consume('key', '5/hour');
        $server->call('SAVE');

        $server->restart();
        Wait::until(fn () => $server->info('loading') === '0', 'it to load');

        self::assertAdmitted(3, $limiter->consume('key', '5/hour'));
        self::assertStringStartsWith('keys=1,', $server->info('db3'));
    }

    public function testABatchKeepsItsOrderOnAServerThatLacksTheScript(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($server->dsn(self::PATIENT));

        $decisions = $limiter->consumeEach(array_fill(0, 1_000, 'key'), '1000/hour');

        self::assertSame(range(999, 0), array_column($decisions, 'remaining'));
        self::assertSame(2, $limiter->stats()['round_trips'], 'after the survey, no part of it was sent again');
    }

    public function testSignalsDuringARead(): void
    {
        $server = new RedisServer();
        $worker = new Script(<<<'PHP'
            $signals = 0;
            pcntl_signal(SIGUSR1, function () use (&$signals) { $signals++; }, restart_syscalls: false);
            $limiter = new RateLimiter($dsn);
            $limiter->consume('key', '5/hour');
            echo 'connected';
            fgets(STDIN);
            echo 'calling';
            $decision = $limiter->consume('key', '5/hour');
            pcntl_signal_dispatch();
            return [$decision->degraded, $decision->remaining, $signals > 0];
            PHP, ['dsn' => $server->dsn(self::PATIENT)]);
        $worker->process->awaitOutput('connected');
        $server->freeze();
        $worker->process->write("\n");
        $worker->process->awaitOutput('calling');

        for ($signal = 0; $signal < 20; $signal++) {
            $worker->process->signal(SIGUSR1);
            usleep(2_000);
        }
        $server->thaw();

        self::assertSame([false, 3, true], $worker->result());
    }

    public function testForksWhileTheConnectionIsInUse(): void
    {
        $server = new RedisServer();
        $dsn = str_replace('127.0.0.1', 'localhost', $server->dsn(self::PATIENT));
        $connections = $server->info('total_connections_received');

        $failures = Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            $hits = function (int $limit) use ($limiter): int {
                $left = array_map(fn () => $limiter->consume(getmypid(), "$limit/hour")->remaining, range(1, 20));
                return (int) ($left !== range($left[0], $left[0] - 19) || intdiv($limit - 1 - $left[0], 999) !== 0);
            };
            $failures = $hits(100_000);
            for ($child = 1; $child <= 20; $child++) {
                if (pcntl_fork() === 0) {
                    exit($hits($child * 1_000));
                }
                $failures += $hits(100_000);
            }
            while (pcntl_wait($status) > 0) {
                $failures += $status;
            }
            return $failures + $limiter->stats()['errors'];
            PHP, ['dsn' => $dsn]);

        self::assertSame(0, $failures);
        self::assertEquals($connections + 21, $server->info('total_connections_received'));
    }

    public function testEverChangingOptionsHoldABoundedNumberOfConnections(): void
    {
        $server = new RedisServer();
        $dsn = $server->dsn();

        for ($left = 199; $left >= 0; $left--) {
            $limiter = new \RateLimiter($dsn, ['timeout' => 20 + $left / 100] + self::PATIENT);
            self::assertAdmitted($left, $limiter->consume('key', '200/hour'));
        }

        self::assertLessThan(40, $server->info('connected_clients'));
    }
}
