<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\DataProvider;
use RateLimiter\StoreException;
use RateLimiter\Tests\Support\FaultyProxy;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

/** One server that fails, and the breaker before it. */
final class RedisOutageTest extends RedisFaultCase
{
    public static function outages(): array
    {
        $set = fn ($name, $value) => fn (RedisServer $server) => $server->call('CONFIG', 'SET', $name, $value);

        return [
            'refused' => [fn ($server) => $server->kill(), fn ($server) => $server->start(), 'refused'],
            'frozen' => [fn ($server) => $server->freeze(), fn ($server) => $server->thaw(), 'no answer in time'],
            'out of memory' => [$set('maxmemory', 1), $set('maxmemory', 0), 'OOM'],
            'short of replicas' => [$set('min-replicas-to-write', 1), $set('min-replicas-to-write', 0), 'NOREPLICAS'],
            'made a replica' => [
                fn ($server) => $server->call('REPLICAOF', '127.0.0.1', $server->port),
                fn ($server) => $server->call('REPLICAOF', 'NO', 'ONE'),
                'READONLY',
            ],
            'full of clients' => [
                function ($server) {
                    $server->call('CONFIG', 'SET', 'maxclients', 1);
                    $server->call('CLIENT', 'KILL', 'TYPE', 'normal');
                },
                $set('maxclients', 100),
                '127.0.0.1',
            ],
        ];
    }

    #[DataProvider('outages')]
    public function testAnOutageIsDegradedLoggedAndSoonOver(callable $break, callable $mend, string $cause): void
    {
        $server = new RedisServer();
        if ($cause === 'NOREPLICAS' && version_compare($server->info('redis_version'), '7', '<')) {
            self::markTestSkipped('Before Redis 7, scripts ignore min-replicas-to-write.');
        }
        $limiter = new \RateLimiter($server->dsn(self::BRISK));
        self::assertRecovers($limiter);

        $break($server);
        for ($call = 0; $call < 100; $call++) {
            self::assertDegradesInTime($limiter);
        }
        self::assertSame(100, $limiter->stats()['degraded']);
        self::assertThat($limiter->stats()['errors'], self::logicalAnd(self::greaterThan(1), self::lessThan(20)));
        self::assertSame(['started'], $this->outageLines());
        self::assertStringContainsString($cause, file_get_contents($this->logFile));

        $mend($server);
        self::assertRecovers($limiter);
        self::assertSame(['started', 'ended'], $this->outageLines());
    }

    public function testAnUnknownErrorInAScriptIsAnOutageThatNamesItsLine(): void
    {
        $proxy = new FaultyProxy(RedisServer::shared());
        $proxy->set('replace', "-ERR user_script:7: attempt to compare nil script: 1f, on @user_script:7.\r\n");
        $limiter = new \RateLimiter($proxy->dsn(['on_failure' => 'throw'] + self::PATIENT));

        $this->expectException(StoreException::class);
        $this->expectExceptionMessageMatches('/answered "ERR .*attempt to compare nil.* from line 7 of the script$/');
        $limiter->consume('key', self::ROOMY);
    }

    public static function spoiledReplies(): array
    {
        return [
            'a byte at a time' => ['trickle', '', 0.2],
            'closed unanswered' => ['close'],
            'twice' => ['double'],
            'HTTP' => ['replace', "HTTP/1.1 400 Bad Request\r\n\r\n"],
            'binary' => ['replace', "\x15\x03\x01\x00\x02\xff"],
            'a number' => ['replace', ":1\r\n"],
            'nil' => ['replace', "$-1\r\n"],
            'a string of the wrong length' => ['replace', "$3\r\nabc\r\n"],
            'a string that never ends' => ['replace', "$100\r\nabc"],
            'an absurd length' => ['replace', "$999999999999\r\n"],
            'deep nesting' => ['replace', str_repeat("*1\r\n", 5_000) . ":1\r\n"],
            'loading' => ['replace', "-LOADING Redis is loading the dataset in memory\r\n"],
            'busy' => ['replace', "-BUSY Redis is busy running a script\r\n"],
        ];
    }

    #[DataProvider('spoiledReplies')]
    public function testASpoiledReplyCostsOneDecisionAndOneCharge(string $fault, string $bytes = '', $pause = 0): void
    {
        $proxy = new FaultyProxy(new RedisServer());
        $limiter = new \RateLimiter($proxy->dsn(self::BRISK));
        self::assertRecovers($limiter, 'other');

        $proxy->set($fault, $bytes, $pause);
        self::assertDegradesInTime($limiter);
        $proxy->set('none');

        self::assertAdmitted(4, $limiter->consume('next', '5/hour'));
        self::assertAdmitted(999_999, $limiter->peek('key', self::ROOMY));
    }

    public function testRepliesThatTrickleInTimeAreRead(): void
    {
        $proxy = new FaultyProxy(new RedisServer());
        $proxy->set('trickle', pause: 0.0001);
        $limiter = new \RateLimiter($proxy->dsn(self::PATIENT));

        self::assertAdmitted(4, $limiter->consume('key', '5/hour'));
        self::assertSame([3, 4, 2], array_column($limiter->consumeEach(['key', 'b', 'key'], '5/hour'), 'remaining'));
    }

    public function testALateReplyReachesNoLaterCall(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($server->dsn(self::BRISK));
        self::assertRecovers($limiter, 'other');

        $server->freeze();
        self::assertDegradesInTime($limiter);
        $server->thaw();

        self::assertAdmitted(4, $limiter->consume('next', '5/hour'));
        self::assertGreaterThanOrEqual(999_999, $limiter->peek('key', self::ROOMY)->remaining);
    }

    public function testABatchThatFillsTheSocketOfAFrozenServerEndsInTime(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter("unix://$server->socket", self::BRISK + ['shm_dir' => $server->folder]);
        self::assertRecovers($limiter);
        $server->freeze();

        $start = microtime(true);
        $decisions = $limiter->consumeEach(range(1, 20_000), '5/hour');

        self::assertLessThan(self::LONGEST_CALL, microtime(true) - $start);
        self::assertCount(20_000, array_filter(array_column($decisions, 'degraded')));
    }

    public function testANameThatNeverResolvesStallsOnlyTheProbes(): void
    {
        // With no network, and a pipe that nobody writes to as its hosts file, a look-up never ends.
        posix_mkfifo($hosts = ($folder = TempDir::create()) . '/hosts', 0600);
        $mount = 'mount --bind "$0" /etc/hosts && exec "$@"';
        $wrapper = ['unshare', '--map-root-user', '--mount', '--net', 'sh', '-c', $mount, $hosts];
        if ((new Process([...$wrapper, 'true']))->wait() !== 0) {
            self::markTestSkipped('This user may not make private namespaces.');
        }

        $script = new Script(<<<'PHP'
            $limiter = new RateLimiter('redis://redis.test', $options);
            for ($times = []; count($times) < 100; $times[] = microtime(true) - $start) {
                $start = microtime(true);
                $limiter->consume('key', '5/hour');
            }
            return $times;
            PHP, ['options' => ['shm_dir' => $folder, 'size' => '1M'] + self::BRISK], wrapper: $wrapper);
        $times = $script->result(30);

        self::assertLessThan(self::LONGEST_CALL, max($times));
        self::assertLessThan(10, count(array_filter($times, fn ($time) => $time > 0.4)));
        self::assertStringContainsString('not resolved in time', $script->process->errors());
    }

    public function testReadsThatAFullServerStillAnswersDoNotEndTheOutage(): void
    {
        $server = new RedisServer(['maxmemory 1']);
        $limiter = new \RateLimiter($server->dsn(self::PATIENT));
        self::assertDegradesInTime($limiter);

        for ($probe = 0; $probe < 3; $probe++) {
            Wait::until(fn () => !$limiter->peek('other', self::ROOMY)->degraded, 'a probe');
        }

        self::assertSame(['started'], $this->outageLines());
    }

    public function testOneCallAtATimeProbesForTheWholeHost(): void
    {
        $server = new RedisServer();
        $dsn = $server->dsn(self::BRISK);
        $server->freeze();
        array_map(fn () => self::assertDegradesInTime(new \RateLimiter($dsn)), [1, 2]);

        $waits = array_merge(...Script::race(4, <<<'PHP'
            ini_set('error_log', $log);
            for ($waits = [], $end = microtime(true) + 2; microtime(true) < $end; usleep(2_000)) {
                $start = microtime(true);
                (new RateLimiter($dsn))->consume('key', '5/hour');
                if (microtime(true) - $start > 0.49) {
                    $waits[] = $start;
                }
            }
            return $waits;
            PHP, ['dsn' => $dsn, 'log' => $this->logFile]));

        sort($waits);
        self::assertGreaterThanOrEqual(2, count($waits));
        foreach (array_slice($waits, 1) as $before => $start) {
            self::assertGreaterThan(0.49, $start - $waits[$before]);
        }
        self::assertSame(['started'], $this->outageLines());
    }

    public function testAKilledProberIsReplaced(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($dsn = $server->dsn(self::BRISK));
        $server->freeze();
        array_map(fn () => self::assertDegradesInTime($limiter), [1, 2]);

        // A call that lasts until the alarm, whose default action is to kill, is the probe.
        $prober = new Script(<<<'PHP'
            $limiter = new RateLimiter($dsn, ['timeout' => 1.1, 'connect_timeout' => 0.1]);
            for (; true; usleep(2_000)) {
                pcntl_alarm(1);
                $limiter->consume('key', '5/hour');
            }
            PHP, ['dsn' => $dsn]);
        self::assertSame(128 + SIGALRM, $prober->process->wait());
        $server->thaw();

        self::assertRecovers($limiter);
    }
}
