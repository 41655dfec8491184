<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\TempDir;

/** Workers that are killed while shared memory grows, or while an older format is carried over. */
final class SharedMemoryKillTest extends TestCase
{
    /** Runs `$work` in a fork, and kills that within `$micros` of its start. */
    private const KILL = <<<'PHP'
        mt_srand(1);
        $kill = function (Closure $work, int $micros): string {
            [$here, $there] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            if (($worker = pcntl_fork()) === 0) {
                fwrite($there, '.');
                $work($there);
                sleep(60);
            }
            fclose($there);
            fread($here, 1);
            usleep(mt_rand(0, $micros));
            posix_kill($worker, SIGKILL);
            pcntl_waitpid($worker, $status);
            pcntl_wtermsig($status) === SIGKILL || throw new Exception("A worker ended by itself: $status");
            return stream_get_contents($here);
        };
        PHP;

    public function testKillsDuringGrowthLoseOrDoubleNothing(): void
    {
        [$wrong, $evictions] = Script::run(self::KILL . <<<'PHP'
            [$wrong, $evictions] = [[], 0];
            for ($round = 0; $round < 6; $round++) {
                $limiter = new RateLimiter("shm://$folder/$round?size=64M&timeout=10&on_failure=throw");
                // Call number n charges key n / 3, so each key gets a log.
                for ($calls = 0; $calls < 30_000;) {
                    $calls += strlen($kill(function ($report) use ($limiter, $calls) {
                        for (; true; fwrite($report, '.')) $limiter->consume(intdiv($calls++, 3), '10/hour');
                    }, 2000));
                    // The killed call may have been made, though it was not reported.
                    $extra = 10 - $limiter->peek(intdiv($calls, 3), '10/hour')->remaining - $calls % 3;
                    in_array($extra, [0, 1], true) ? $calls += $extra : $wrong[] = "call $calls: $extra";
                }
                for ($key = 0; $key < intdiv($calls, 3); $key++) {
                    $limiter->peek($key, '10/hour')->remaining === 7 || $wrong[] = "key $key";
                }
                $evictions += $limiter->stats()['evictions'];
            }
            return [$wrong, $evictions];
            PHP, ['folder' => TempDir::create()]);

        self::assertSame([[], 0], [$wrong, $evictions]);
    }

    public function testAMigrationThatIsKilledAgainAndAgainCarriesEverythingOver(): void
    {
        // An empty file of format 1, which is filled while an old worker seems to have it open.
        $path = TempDir::create() . '/app';
        $old = fopen("$path.v1", 'x+e');
        chmod("$path.v1", 0600);
        fwrite($old, pack('a8Q3', 'ratelim1', 8 << 20, 1, 2));
        ftruncate($old, 8 << 20);
        flock($old, LOCK_SH);
        $dsn = "shm://$path?size=1M&timeout=10&on_failure=throw";
        $limiter = new \RateLimiter($dsn);
        foreach (range(0, 2) as $hit) {
            $limiter->consumeEach(range(1, 8000), '10/hour');
        }
        $limiter->block('blocked', '10/hour', 3600);
        $permit = $limiter->acquire('busy', 1, 3600);
        fclose($old);

        $kills = Script::run(self::KILL . <<<'PHP'
            $limiter = new RateLimiter($dsn);
            $limiter->stats();
            for ($kills = 0; glob("$path.v1*") !== []; $kills++) {
                $key = mt_rand(1, 8000);
                $kill(fn () => $limiter->peek($key, '10/hour'), 100 * ($kills + 1));
            }
            return $kills;
            PHP, compact('dsn', 'path'));

        self::assertGreaterThan(5, $kills);
        self::assertSame([24_001, 0], [$limiter->stats()['allowed'], $limiter->stats()['evictions']]);
        $remaining = array_map(fn ($key) => $limiter->peek($key, '10/hour')->remaining, range(1, 8000));
        self::assertSame([7 => 8000], array_count_values($remaining));
        self::assertFalse($limiter->peek('blocked', '10/hour')->allowed);
        self::assertNull($limiter->acquire('busy', 1));
        $permit->release();
        self::assertNotNull($next = $limiter->acquire('busy', 1));
        $next->release();
    }

    public function testAKilledHolderFreesItsLockThoughItsChildLivesOn(): void
    {
        $allowed = Script::run(self::KILL . <<<'PHP'
            $limiter = new RateLimiter("shm://$folder/app?timeout=5&on_failure=throw");
            $limit = '1000000000/hour; 1000000000/day; 1000000000/week';
            // Each child waits for this socket to close.
            [$open, $awaited] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            return array_map(function () use ($kill, $limiter, $limit, $open, $awaited) {
                $kill(function ($report) use ($limiter, $limit, $open, $awaited) {
                    $limiter->consume('k', $limit);
                    if (pcntl_fork() === 0) {
                        array_map(fclose(...), [$report, $open]);
                        fread($awaited, 1);
                        posix_kill(getmypid(), SIGKILL);
                    }
                    while (true) $limiter->consume('k', $limit);
                }, 20_000);
                return $limiter->consume('k', $limit)->allowed;
            }, range(1, 40));
            PHP, ['folder' => TempDir::create()]);

        self::assertSame(array_fill(0, 40, true), $allowed);
    }
}
