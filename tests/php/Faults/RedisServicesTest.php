<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\ConfigurationException;
use RateLimiter\Tests\Support\Imitations;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Twemproxy;

/** The habits of managed services and proxies, none of which needs an option. */
final class RedisServicesTest extends RedisFaultCase
{
    private const STRICT = ['on_failure' => 'throw', 'deny_cache' => 0] + self::PATIENT;

    public static function imitations(): array
    {
        return array_combine(Imitations::NAMES, array_chunk(Imitations::NAMES, 1));
    }

    #[DataProvider('imitations')]
    public function testAKeyIsCountedInOnePlaceWhicheverKeysGoWithIt(string $name): void
    {
        $dsn = fn () => Imitations::shared($name)->dsn(self::STRICT);
        [$limiter, $otherHost] = [new \RateLimiter($dsn()), new \RateLimiter($dsn())];

        $tries = array_map(fn ($ip) => $limiter->consumeAll(["ip:$ip" => '1/hour', 'ann' => '5/hour']), range(1, 40));

        self::assertSame([0, 1, 2, 3, 4], array_keys(array_filter(array_column($tries, 'allowed'))));
        self::assertFalse($otherHost->consume('ann', '5/hour')->allowed);
        $others = $otherHost->consumeEach(array_map(fn ($ip) => "ip:$ip", range(1, 40)), '1/hour');
        self::assertSame(range(5, 39), array_keys(array_values(array_column($others, 'allowed')), true));
        self::assertSame(0, $limiter->stats()['errors']);
    }

    public function testKeysOfOneClusterSlotMayBeOnDifferentShardsOfAProxy(): void
    {
        $limiter = new \RateLimiter(Imitations::shared('proxy')->dsn(self::STRICT));

        $limiter->consumeEach($keys = range(1, 3000), '1/hour');

        self::assertSame([], array_filter($keys, fn ($key) => $limiter->peek($key, '1/hour')->allowed));
    }

    public function testAProxyIsFoundOutWhicheverShardsHaveTheScripts(): void
    {
        $proxy = new Twemproxy();
        foreach (range(0, 29) as $round) {
            $proxy->shards[$round % 3]->call('SCRIPT', 'FLUSH');
            $limiter = new \RateLimiter($proxy->dsn(['prefix' => "$round:"] + self::STRICT));

            $limiter->consumeEach($keys = array_map(md5(...), range('a', 'j')), '1/hour');

            self::assertSame([], array_filter($keys, fn ($key) => $limiter->peek($key, '1/hour')->allowed));
        }
    }

    public function testAProxyThatIgnoresHashTagsIsRefusedForSeveralCounters(): void
    {
        $proxy = new Twemproxy(withHashTags: false);
        $limiter = new \RateLimiter($proxy->dsn(self::PATIENT));

        try {
            $limiter->consume('key', '5/hour; 9/day');
            self::fail('Nothing was thrown');
        } catch (ConfigurationException $error) {
            self::assertStringContainsString('hash_tag', $error->getMessage());
        }
        self::assertSame([0, 0, 0], array_map(fn ($shard) => $shard->call('DBSIZE'), $proxy->shards));
        self::assertAdmitted(4, $limiter->consume('key', '5/hour'));
    }

    public function testAnOrdinaryServerStillDecidesSeveralKeysInOneScript(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($server->dsn(self::STRICT));
        $hit = fn () => $limiter->consumeAll(['a' => '5/hour', 'b' => '5/hour']);
        $hit();
        $server->call('CONFIG', 'RESETSTAT');

        self::assertAdmitted(3, $hit());

        self::assertStringStartsWith('calls=1,', $server->info('cmdstat_evalsha'));
        self::assertSame([null, 2], [$server->info('cmdstat_eval'), $server->call('DBSIZE')]);
    }

    #[DataProvider('imitations')]
    public function testADatabaseThatIsNotThereIsAMistake(string $name): void
    {
        $this->assertMisconfigured('has no database 1', Imitations::shared($name)->dsn(['db' => 1]));
    }

    public function testAUsernameThatAProxyHangsUpOnIsAMistake(): void
    {
        $dsn = Imitations::shared('proxy')->dsn(['username' => 'app', 'password' => 'secret']);

        $this->assertMisconfigured('refused the login', $dsn);
    }

    #[TestWith(['rename-command TIME ""'])]
    #[TestWith(['user default on nopass ~* +@all -time'])]
    public function testWithoutTimeTheServersClockStillCounts(string $restriction): void
    {
        $server = new RedisServer([$restriction]);
        $limiter = new \RateLimiter($server->dsn(self::STRICT));

        $before = microtime(true);
        $limiter->consume('key', '5/hour');
        $after = microtime(true);

        [$stored, $spare] = $server->call('KEYS', '*') + [1 => null];
        $stamp = unpack('e', $server->call('GET', $stored), 1)[1] / 1e6;
        self::assertTrue($before - 0.001 <= $stamp && $stamp <= $after, "$before, $stamp, $after");
        self::assertNull($spare);
    }

    #[TestWith([-86_400_000])]
    #[TestWith([-3])]
    #[TestWith([0])]
    #[TestWith([7])]
    #[TestWith([31_536_000_000])]
    public function testTheServersClockIsFoundHoweverWrongThisHostsIs(int $error): void
    {
        $module = rtrim(file_get_contents(__DIR__ . '/../../../src/store/redis/client/clock.lua'));

        $before = (int) (microtime(true) * 1000);
        [$seconds, $micros] = Imitations::shared('restricted')->call('EVAL', "$module()", 1, 'spare', $before + $error);

        $found = $seconds * 1000 + $micros / 1000;
        self::assertTrue($before <= $found && $found <= microtime(true) * 1000, "$before, $found");
    }

    public function testWithoutTimeAScriptThatRunsLateStillChargesNothing(): void
    {
        $server = Imitations::start('restricted');
        $limiter = new \RateLimiter($server->dsn(['on_failure' => 'deny'] + self::BRISK));
        self::assertRecovers($limiter);

        $server->freeze();
        self::assertFalse($limiter->consume('late', '5/hour')->allowed);
        usleep(100_000);
        $server->thaw();

        self::assertRecovers($limiter);
        self::assertAdmitted(5, $limiter->peek('late', '5/hour'));
    }

    #[TestWith(['EVAL', 'runs scripts'])]
    #[TestWith(['SET', 'Redis 6.0 or later'])]
    public function testAServerThatLacksWhatTheScriptsNeedIsAMistake(string $command, string $cause): void
    {
        $server = new RedisServer(["rename-command $command \"\""]);

        $this->assertMisconfigured($cause, $server->dsn());
    }
}
