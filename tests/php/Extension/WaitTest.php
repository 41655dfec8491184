<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\FakeClock;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

final class WaitTest extends TestCase
{
    public static function limits(): iterable
    {
        return Algorithms::on(Stores::all(), [
            'sliding' => '1/50ms',
            'unaligned' => '1/50ms fixed unaligned',
            'bucket' => '1/50ms bucket',
            'queue' => '1/50ms queue 3',
        ]);
    }

    #[DataProvider('limits')]
    public function testItSleepsUntilAdmitted(string $store, string $limit): void
    {
        $limiter = Stores::limiter($store);
        $start = microtime(true);
        $decisions = array_map(fn () => $limiter->wait('k', $limit, 30), range(1, 3));

        self::assertGreaterThanOrEqual(0.1, microtime(true) - $start);
        self::assertSame([true, true, true], array_column($decisions, 'allowed'));
        self::assertSame([0.0, 0.0, 0.0], array_column($decisions, 'delay'));
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testItDeniesAtOnceWhatItCannotWaitFor(string $store): void
    {
        $limiter = Stores::limiter($store);
        $limiter->consume('k', '1/hour');
        $limiter->adjust('k', '1/minute queue 1', 2);
        $start = microtime(true);

        self::assertFalse($limiter->wait('k', '1/hour', 60)->allowed);
        self::assertFalse($limiter->wait('k', '1/minute queue 1', 3600)->allowed);
        self::assertFalse($limiter->wait('k', '1/hour', INF, cost: 2)->allowed);
        self::assertLessThan(20, microtime(true) - $start);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testItHonoursABlockSetWhileItSlept(string $store): void
    {
        $decision = self::interrupted($store, '$limiter->block("k", $limit, 3600)')['decision'];

        self::assertFalse($decision['allowed']);
        self::assertEqualsWithDelta(3600, $decision['retryAfter'], 60);
    }

    public function testASignalDoesNotLetItGoEarly(): void
    {
        $result = self::interrupted('shm', 'posix_kill(posix_getppid(), SIGUSR1)');

        self::assertTrue($result['decision']['allowed']);
        self::assertGreaterThanOrEqual(1, $result['seconds']);
    }

    #[TestWith([false])]
    #[TestWith([true])]
    public function testASignalHandlerThatThrowsEndsItAndGivesTheTurnBack(bool $early): void
    {
        $redis = new RedisServer();
        $dsn = $redis->dsn(['timeout' => 30, 'connect_timeout' => 30]);
        $limit = '1/hour queue 1';
        $limiter = new \RateLimiter($dsn);
        $limiter->consume('k', $limit);
        $early && $redis->call('CLIENT', 'PAUSE', 30_000, 'WRITE');
        $waiter = new Script(<<<'PHP'
            pcntl_async_signals(true);
            pcntl_signal(SIGTERM, fn () => throw new DomainException('stopped'));
            try {
                (new RateLimiter($dsn))->wait('k', $limit, 7200);
            } catch (DomainException $stop) {
                return $stop->getMessage();
            }
            PHP, compact('dsn', 'limit'));
        $waiter->process->await(
            fn () => $early ? $redis->info('blocked_clients') === '1' : $limiter->peek('k', $limit)->remaining === 0,
            'it asked for its turn',
        );
        $waiter->process->signal(SIGTERM);
        $redis->call('CLIENT', 'UNPAUSE');

        self::assertSame('stopped', $waiter->result(30));
        self::assertSame(1, $limiter->peek('k', $limit)->remaining);
    }

    public function testOnAnInjectedClockTimeSkipsAhead(): void
    {
        $limiter = (new FakeClock())->limiter();
        $limiter->consume('other', '1/day');
        $limiter->consume('k', '1/minute');

        self::assertTrue($limiter->wait('k', '1/minute', 60)->allowed);
        self::assertSame(86_400 - 60, $limiter->peek('other', '1/day')->retryAfter);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testProcessesLeaveAQueueAtItsRate(string $store): void
    {
        $runs = Script::race(4, <<<'PHP'
            $limiter = new RateLimiter($dsn);
            $start = microtime(true);
            $admitted = array_filter(range(1, 5), fn () => $limiter->wait('k', '100/second queue 4', 30)->allowed);
            return [count($admitted), $start, microtime(true)];
            PHP, ['dsn' => Stores::dsn($store, ['timeout' => 10])]);

        self::assertSame([5, 5, 5, 5], array_column($runs, 0));
        self::assertGreaterThanOrEqual(0.19, max(array_column($runs, 2)) - min(array_column($runs, 1)));
    }

    /** Waits a second in a queue, while a child runs the code as soon as it sees the place taken. */
    private static function interrupted(string $store, string $code): array
    {
        return Script::run(<<<PHP
            \$limiter = new RateLimiter(\$dsn);
            pcntl_signal(SIGUSR1, fn () => null, restart_syscalls: false);
            \$start = microtime(true);
            \$limiter->consume('k', \$limit);
            if (pcntl_fork() === 0) {
                while (\$limiter->peek('k', \$limit)->remaining > 0) usleep(1000);
                $code;
                exit;
            }
            return ['decision' => \$limiter->wait('k', \$limit, 30)->toArray(), 'seconds' => microtime(true) - \$start];
            PHP, ['dsn' => Stores::dsn($store), 'limit' => '1/second queue 1']);
    }
}
