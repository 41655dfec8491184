<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

/** Shared memory in containers: small or read-only folders, and process ids and boot times of their own. */
final class SharedMemoryContainerTest extends TestCase
{
    /** Forks four workers, which each ask 20 times for `30/hour`. Returns how many were admitted in all. */
    private const RACE = <<<'PHP'
        $limiter = new RateLimiter($dsn);
        $limiter->peek('k', '30/hour');
        for ($workers = 0; $workers < 4; $workers++) {
            if (pcntl_fork() === 0) {
                $admitted = array_filter(range(1, 20), fn () => $limiter->consume('k', '30/hour')->allowed);
                pcntl_exec('/bin/sh', ['-c', 'exit ' . count($admitted)]);
            }
        }
        for ($admitted = 0; pcntl_wait($status) > 0;) $admitted += pcntl_wexitstatus($status);
        return [$admitted, $limiter->peek('k', '30/hour')->degraded];
        PHP;

    public function testAFullTmpfsIsACeilingForEachStoreInIt(): void
    {
        $folder = TempDir::create();
        $dsns = ["shm://one?shm_dir=$folder", "shm://$folder/two", Stores::dsn('redis', ['shm_dir' => $folder])];

        $script = new Script(<<<'PHP'
            $limiters = array_map(fn ($dsn) => new RateLimiter($dsn), $dsns);
            array_map(fn ($limiter) => $limiter->consume('spent', '1/hour'), $limiters);
            $limiters[0]->consumeEach(range(1, 60_000), '5/hour');
            $left = disk_free_space($folder);
            @file_put_contents("$folder/filler", str_repeat('x', 8 << 20));
            $limiters[1]->consumeEach(range(1, 30_000), '5/hour');
            return [$left, array_map(function ($limiter) {
                $calls = array_map(fn ($key) => $limiter->consume($key, '1/hour'), ['spent', 'new', 'new']);
                return [array_column($calls, 'allowed'), $limiter->stats()['degraded']];
            }, $limiters)];
            PHP, compact('dsns', 'folder'), ['memory_limit' => '1G'], self::mounting("-o size=6m none $folder"));

        [$left, $stores] = $script->result();
        self::assertGreaterThan(512 << 10, $left);
        self::assertSame(array_fill(0, 3, [[false, true, false], 0]), $stores);
    }

    #[TestWith(['shm', 'size=256k', 'No space left'])]
    #[TestWith(['redis', 'size=256k', 'No space left'])]
    #[TestWith(['redis', 'ro', 'Read-only'])]
    public function testWithoutItsFolderLocalStillLimitsAndAdmits(string $store, string $mount, string $cause): void
    {
        $folder = TempDir::create();
        $dsn = ($store === 'shm' ? 'shm://app' : "unix://$folder/down.sock") . "?shm_dir=$folder&timeout=5";

        $wrapper = self::mounting("-o $mount none $folder");
        $script = new Script(self::RACE, compact('dsn'), ['log_errors' => '1'], $wrapper);

        self::assertSame([30, true], $script->result());
        self::assertMatchesRegularExpression("~$cause.*stand-in.* stands in~", $script->process->errors());
    }

    public function testSoItDoesWithAFolderThatOthersMayWriteTo(): void
    {
        $folder = TempDir::create();
        mkdir($own = "$folder/ratelimiter-0");
        chmod($own, 0770);
        $dsn = "unix://$folder/down.sock?shm_dir=$folder&timeout=5";

        self::assertSame([30, true], (new Script(self::RACE, compact('dsn'), [], self::mounting()))->result());
        self::assertSame([], glob("$own/*"));
    }

    public function testWithNoFolderAtAllAServersWorkersStillCountTogether(): void
    {
        $app = TempDir::file('app.php', <<<'PHP'
            <?php
            $decide = fn ($store) => (int) (new RateLimiter("unix:///$store.sock"))->consume('k', '30/hour')->allowed;
            usleep(2000);
            echo json_encode([getmypid(), $decide('one'), $decide('two')]);
            PHP);
        $wrapper = self::mounting('-o ro none /tmp/ratelimiter-0', '-o ro none /dev/shm/ratelimiter-0');
        $env = ['PHP_CLI_SERVER_WORKERS' => '4', 'TMPDIR' => '/tmp'];
        $server = new Process([...$wrapper, PHP_BINARY, '-S', '127.0.0.1:0', $app], $env);
        $server->await(fn () => str_contains($server->errors(), 'started'), 'it started');
        preg_match('~http://[\d.:]+~', $server->errors(), $url);

        $answers = array_merge(...Script::race(4, <<<'PHP'
            return array_map(fn () => json_decode(file_get_contents($url)), range(1, 25));
            PHP, ['url' => $url[0]]));

        self::assertGreaterThan(1, count(array_unique(array_column($answers, 0))));
        self::assertSame([30, 30], [array_sum(array_column($answers, 1)), array_sum(array_column($answers, 2))]);
    }

    public function testALockIsNeverTakenFromALiveHolderWithTheSameProcessId(): void
    {
        $dsn = Stores::dsn('shm', ['timeout' => 0.2, 'on_failure' => 'deny']);
        $limit = '1000000000/hour; 1000000000/day; 1000000000/week';
        $container = self::unshare('--pid', '--fork', '--kill-child');
        $loop = 'echo getmypid(); for ($limiter = new RateLimiter($dsn); true;) $limiter->consume("k", $limit);';
        $start = function () use ($loop, $dsn, $limit, $container) {
            $process = ($script = new Script($loop, compact('dsn', 'limit'), [], $container))->process;
            $process->awaitOutput('1');

            return [$script, (int) file_get_contents("/proc/$process->pid/task/$process->pid/children")];
        };
        $limiter = new \RateLimiter($dsn);
        $limiter->peek('k', $limit);
        [$holder, $holderPid] = $start();
        $holder->process->await(function () use ($holderPid, $limiter, $limit) {
            posix_kill($holderPid, SIGCONT);
            usleep(1000);
            posix_kill($holderPid, SIGSTOP);
            $this->awaitStop($holderPid);

            return $limiter->peek('k', $limit)->degraded;
        }, 'it was stopped with the lock');

        for ($kill = 0; $kill < 3; $kill++) {
            [$waiter, $waiterPid] = $start();
            usleep(50_000);
            posix_kill($waiterPid, SIGKILL);
            $waiter->process->wait();
            self::assertTrue($limiter->peek('k', $limit)->degraded);
        }

        posix_kill($holderPid, SIGKILL);
        $holder->process->wait();
        self::assertFalse($limiter->peek('k', $limit)->degraded);
    }

    public function testAContainerWithAnotherBootTimeSharesWhatTheHostRemembers(): void
    {
        $dsn = Stores::dsn('redis', ['deny_cache' => 600]);
        $flood = <<<'PHP'
            $limiter = new RateLimiter($dsn);
            array_map(fn () => $limiter->consume('k', '1/hour'), range(1, 50));
            return $limiter->stats()['round_trips'];
            PHP;
        $trips = Script::run($flood, compact('dsn'));

        $later = new Script($flood, compact('dsn'), [], self::unshare('--time', '--boottime=86400', '--fork'));

        self::assertSame($trips, $later->result());
    }

    private function awaitStop(int $pid): void
    {
        while (!str_contains(file_get_contents("/proc/$pid/status"), '(stopped)')) {
            usleep(100);
        }
    }

    /** A wrapper that mounts a tmpfs with each of those arguments, and keeps stand-ins out of the host's `/tmp`. */
    private static function mounting(string ...$mounts): array
    {
        $mounts = ['-o mode=700 none /tmp/ratelimiter-0', ...$mounts];
        $mounts = array_map(fn ($arguments) => "mount --mkdir=700 -t tmpfs $arguments", $mounts);

        return self::unshare('--mount', 'sh', '-c', implode(' && ', $mounts) . ' && exec "$@"', 'sh');
    }

    private static function unshare(string ...$arguments): array
    {
        $wrapper = ['unshare', '--map-root-user', ...$arguments];
        if ((new Process([...$wrapper, 'true']))->wait() !== 0) {
            self::markTestSkipped('This user may not make such a namespace.');
        }

        return $wrapper;
    }
}
