<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Console;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Internal\Probe;
use RateLimiter\Tests\Support\FaultyProxy;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Imitations;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\RedisSentinel;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

final class DoctorTest extends TestCase
{
    private const NOBODY = 65534;

    #[DataProviderExternal(Stores::class, 'real')]
    public function testAllIsWellWhereFpmSharesTheStore(string $store): void
    {
        $nginx = self::app($dsn = Stores::dsn($store));
        $before = (new \RateLimiter($dsn))->stats();

        [$status, $checks] = self::doctor($dsn);

        self::assertSame(0, $status);
        self::assertStringContainsString('same segment as FPM', $checks['fpm']);
        self::assertStringStartsWith('ok', $checks['memory']);
        foreach ($store === 'shm' ? [] : ['reachability', 'version', 'eviction', 'acl'] as $check) {
            self::assertStringStartsWith('ok', $checks[$check]);
        }
        self::assertSame($before, (new \RateLimiter($dsn))->stats());
        self::assertSame(200, HttpClient::send($nginx->url())->status);
    }

    public function testNamesTheSegmentThatFpmUsesInstead(): void
    {
        $name = 'shm://app-' . bin2hex(random_bytes(4));
        $nginx = self::app($theirs = Stores::withOptions($name));

        [$status, $checks] = self::doctor(Stores::withOptions($name));

        self::assertSame(1, $status);
        self::assertStringContainsString(Probe::path(new \RateLimiter($theirs)), $checks['fpm']);
        self::assertSame(200, HttpClient::send($nginx->url())->status);
    }

    public function testAnotherUsersSegmentStopsEveryCommand(): void
    {
        if (posix_geteuid() !== 0) {
            self::markTestSkipped('Only root can make a file of another user.');
        }
        $dsn = Stores::dsn('shm', ['shm_dir' => $parent = TempDir::create()]);
        $own = Probe::path(new \RateLimiter($dsn));
        mkdir($folder = "$parent/ratelimiter-" . self::NOBODY, 0700);
        $theirs = fopen("$folder/" . basename($own), 'we');
        chown($folder, self::NOBODY);
        $isRefused = function () use ($dsn) {
            foreach ([['peek', 'a', '1/hour'], ['block', 'a', '1/hour', '60'], ['top'], ['stats']] as $arguments) {
                $run = Run::on($dsn, ...$arguments);
                self::assertSame([2, ''], [$run->status, $run->output]);
                self::assertStringContainsString("sudo -u 'nobody'", $run->errors);
            }
            [$status, $checks] = self::doctor($dsn);
            self::assertSame(1, $status);
            self::assertStringContainsString('belongs to nobody', $checks['fpm']);
        };

        $isRefused();
        self::assertFileDoesNotExist($own);

        // A leftover of our own does not hide one that is in use.
        mkdir(dirname($own), 0700);
        touch($own);
        flock($theirs, LOCK_SH);
        $isRefused();
    }

    public function testFindsEachCommandThatTheAclLacks(): void
    {
        $server = new RedisServer();
        $dsn = Stores::withOptions("redis://app:secret@127.0.0.1:$server->port");
        $check = function (string ...$rules) use ($server, $dsn) {
            $server->call('ACL', 'SETUSER', 'app', 'reset', 'on', '>secret', '+@all', ...$rules);

            return self::doctor($dsn);
        };

        [$status, $checks] = $check('~rate_limit:*', '-info');
        self::assertSame([0, 'ok', 0], [$status, substr($checks['acl'], 0, 2), $server->call('DBSIZE')]);
        self::assertStringStartsWith('warning', $checks['version']);

        $lua = implode(array_map(file_get_contents(...), glob(__DIR__ . '/../../../src/{*,*/*/*}/*.lua', GLOB_BRACE)));
        preg_match_all("/call\('([A-Z]+)'/", $lua, $calls);
        $needed = array_diff(array_unique([...$calls[1], 'EVALSHA']), ['TIME']);
        $faults = array_map(fn ($command) => ['~*', "-$command"], $needed);
        self::assertGreaterThan(5, count($faults));
        foreach ([['~other:*'], ...$faults] as $rules) {
            [$status, $checks] = $check(...$rules);
            self::assertSame([1, 'failure'], [$status, strtok($checks['acl'], ' ')], implode(' ', $rules));
        }
    }

    public function testWarnsOfEvictionAndFailsOnAFullOrDeadServer(): void
    {
        $server = new RedisServer(['maxmemory 100mb', 'maxmemory-policy volatile-lru']);
        [$status, $checks] = self::doctor($server->dsn());
        self::assertSame(0, $status);
        self::assertMatchesRegularExpression('/^warning .*volatile-lru.*noeviction/', $checks['eviction']);

        $server->call('CONFIG', 'SET', 'maxmemory', '1');
        [$status, $checks] = self::doctor($server->dsn());
        self::assertSame(1, $status);
        self::assertStringContainsString('OOM', $checks['writes']);

        $server->kill();
        $run = Run::on($server->dsn(), 'doctor');
        self::assertSame(1, $run->status);
        self::assertMatchesRegularExpression("/^failure +reachability .*:$server->port/", $run->output);
    }

    #[TestWith(['maxmemory_policy:volatile-lru', 'warning'])]
    #[TestWith(["maxmemory:0\r\nmaxmemory_policy:allkeys-lru", 'warning'])]
    #[TestWith(['used_memory:1000', 'warning'])]
    #[TestWith(["used_memory:1000\r\nmaxmemory_policy:noeviction", 'ok'])]
    public function testJudgesEvictionByAnInfoThatLeavesThingsOut(string $info, string $expected): void
    {
        $service = new FaultyProxy(RedisServer::shared());
        $service->set('replace', '$' . strlen($info) . "\r\n$info\r\n");

        [, $checks] = self::doctor($service->dsn());

        self::assertSame([$expected, 'warning'], [strtok($checks['eviction'], ' '), strtok($checks['version'], ' ')]);
    }

    public function testPassesWhatImitatesAManagedService(): void
    {
        foreach (Imitations::NAMES as $name) {
            [$status, $checks] = self::doctor(Imitations::shared($name)->dsn(['timeout' => 10]));

            self::assertSame([0, 'ok'], [$status, strtok($checks['acl'], ' ')], $name);
        }
    }

    public function testLooksAtEveryShard(): void
    {
        $checks = Run::on(RedisCluster::shared()->dsn(), 'doctor', '--json')->json()['checks'];

        self::assertSame(3, array_count_values(array_column($checks, 'check'))['version']);
    }

    public function testFindsTheMasterThroughSentinel(): void
    {
        $sentinel = new RedisSentinel();

        [$status, $checks] = self::doctor($sentinel->dsn());

        self::assertSame([0, 'ok'], [$status, strtok($checks['acl'], ' ')]);
    }

    public function testWarnsOfFullMemoryAndFailsWhereNoneCanBeMade(): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm', ['size' => '1M']));
        $limiter->consumeEach(range(1, intdiv(Probe::segment($limiter)['slots'] * 3, 4)), '5/hour fixed unaligned');
        self::assertMatchesRegularExpression('/^warning .* 7\d% of its counters/', self::doctor($dsn)[1]['memory']);

        [$status, $checks] = self::doctor('shm://' . TempDir::create() . '/missing/app');
        self::assertSame(1, $status);
        self::assertStringContainsString('cannot be made', $checks['memory']);
    }

    private static function app(string $dsn): Nginx
    {
        $page = TempDir::file('index.php', '<?php (new RateLimiter(getenv("DSN")))->consume("a", "100/hour");');
        $nginx = Nginx::serve($page, ['DSN' => $dsn], workers: 1);
        HttpClient::send($nginx->url());

        return $nginx;
    }

    /** The exit code, and each check's status and detail. */
    private static function doctor(string $dsn): array
    {
        $run = Run::on($dsn, 'doctor', '--json');
        $checks = array_column($run->json()['checks'], null, 'check');

        return [$run->status, array_map(fn ($check) => "{$check['status']} {$check['detail']}", $checks)];
    }
}
