<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Tests\Support\FaultyProxy;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\RedisSentinel;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\Wait;

/** Passwords, ACLs, and other mistakes that are no outage. */
final class RedisLoginTest extends RedisFaultCase
{
    #[TestWith(['local'])]
    #[TestWith(['allow'])]
    #[TestWith(['deny'])]
    #[TestWith(['throw'])]
    public function testAWrongOrMissingPasswordThrowsInEveryMode(string $mode): void
    {
        $server = new RedisServer(password: 'right');
        $dsn = Stores::withOptions("redis://127.0.0.1:$server->port", ['on_failure' => $mode]);

        $this->assertMisconfigured('password', $dsn, ['password' => 'wrong']);
        $this->assertMisconfigured('password', $dsn, ['username' => 'nobody', 'password' => 'right']);
        $this->assertMisconfigured('password', $dsn);
    }

    public function testAPasswordShowsNowhere(): void
    {
        $server = new RedisServer(password: 'right');
        $echoing = new FaultyProxy($server);
        $echoing->set('replace', "-ERR unknown command 'AUTH', with args beginning with: 'hunter2'\r\n");
        ($down = new RedisServer())->kill();

        $script = new Script(<<<'PHP'
            foreach ($places as $place) {
                foreach ([["redis://:hunter2@$place", []], ["redis://$place", ['password' => 'hunter2']]] as $given) {
                    try {
                        $limiter = new RateLimiter($given[0], $given[1] + $options);
                        var_dump($limiter, (array) $limiter, var_export($limiter, true), json_encode($limiter));
                        $limiter->consume('key', '5/hour');
                    } catch (RateLimiter\Exception $error) {
                        echo 'thrown ', $error, print_r($error, true);
                    }
                }
            }
            PHP, [
            'places' => ["127.0.0.1:$server->port", "127.0.0.1:$echoing->port", "127.0.0.1:$down->port", 'bad host'],
            'options' => ['on_failure' => 'throw', 'shm_dir' => $server->folder, 'size' => '1M'] + self::PATIENT,
        ], ['zend.exception_ignore_args' => '0', 'zend.exception_string_param_max_len' => '1000']);
        $script->result();

        $shown = $script->process->output() . $script->process->errors();
        self::assertSame(8, substr_count($shown, 'thrown '));
        self::assertStringContainsString('outage started', $shown);
        self::assertStringNotContainsString('hunter2', $shown);
    }

    public function testAPasswordOfAnyBytesWorksAsTyped(): void
    {
        $password = 'p@ss:w/o#r?d é';
        $server = new RedisServer(password: $password);
        $options = ['shm_dir' => $server->folder, 'size' => '1M'] + self::PATIENT;
        $dsns = [
            " redis://default:$password@127.0.0.1:$server->port/\n",
            'valkey://' . rawurlencode($password) . "@127.0.0.1:$server->port",
            "unix://:$password@$server->socket",
        ];

        foreach ($dsns as $hit => $dsn) {
            self::assertAdmitted(4 - $hit, (new \RateLimiter($dsn, $options))->consume('key', '5/hour'));
        }
    }

    public function testAPasswordThatRotatesKeepsOneConnection(): void
    {
        $server = new RedisServer(['user app on ~* +@all']);
        $dsn = $server->dsn(['username' => 'app'] + self::PATIENT);
        $limiters = [];
        foreach (range(1, 40) as $token) {
            $server->call('ACL', 'SETUSER', 'app', 'resetpass', ">token-$token");
            $limiters[] = $limiter = new \RateLimiter($dsn, ['password' => "token-$token"]);
            self::assertAdmitted(100 - $token, $limiter->consume('key', '100/hour'));
        }
        Wait::until(fn () => substr_count($server->call('CLIENT', 'LIST'), 'user=app') === 1, 'one connection');

        $connections = $server->info('total_connections_received');
        foreach ([38, 39, 37, 39] as $hit => $older) {
            self::assertAdmitted(59 - $hit, $limiters[$older]->consume('key', '100/hour'));
        }
        self::assertSame($connections, $server->info('total_connections_received'));

        $this->assertMisconfigured('password', $dsn, ['password' => 'wrong']);
        self::assertAdmitted(55, $limiters[39]->consume('key', '100/hour'));
        $this->assertMisconfigured('password', $dsn, ['password' => 'wrong']);
    }

    public function testSentinelsWithAUserOfTheirOwnInOurWordsAndInSymfonys(): void
    {
        if (version_compare(RedisServer::shared()->info('redis_version'), '6.2', '<')) {
            self::markTestSkipped('Sentinels have users from Redis 6.2 on.');
        }
        $group = new RedisSentinel('data', 'unused');
        $group->sentinel->call('ACL', 'SETUSER', 'watcher', 'on', '>watch', '+@all');
        $ours = $group->dsn(['sentinel_password' => 'watch'] + self::PATIENT);
        $symfonys = Stores::withOptions('redis::data@', self::PATIENT)
            . "&host[127.0.0.1:{$group->sentinel->port}]&redis_sentinel=main&auth[]=watcher&auth[]=watch&lazy=1";

        $this->assertMisconfigured('sentinel_username', $ours);
        self::assertAdmitted(4, (new \RateLimiter($ours, ['sentinel_username' => 'watcher']))->consume('k', '5/hour'));
        self::assertAdmitted(3, (new \RateLimiter($symfonys))->consume('k', '5/hour'));
    }

    public function testAClusterHasDatabasesOnlyIfItsServersDo(): void
    {
        $node = RedisCluster::shared()->primaries[0];
        if ($node->call('CONFIG', 'GET', 'cluster-databases') === []) {
            $this->assertMisconfigured('has no database 1', RedisCluster::shared()->dsn(['db' => 1]));

            return;
        }
        $cluster = new RedisCluster(config: ['cluster-databases 2']);
        foreach ([[1, 4], [0, 4], [1, 3]] as [$database, $remaining]) {
            $limiter = new \RateLimiter($cluster->dsn(['db' => $database] + self::PATIENT));
            self::assertAdmitted($remaining, $limiter->consumeAll(['a' => '5/hour', 'b' => '5/hour']));
        }
    }

    #[TestWith(['-eval'])]
    #[TestWith(['-set'])]
    #[TestWith(['resetkeys ~other:*'])]
    public function testAnAclThatLacksSomethingThrows(string $rule): void
    {
        $server = new RedisServer(["user limiter on >secret ~* +@all $rule"]);

        $this->assertMisconfigured('ACL', $server->dsn(), ['username' => 'limiter', 'password' => 'secret']);
    }

    public function testAnAclThatLacksEvalshaThrowsOnceTheScriptIsLoaded(): void
    {
        $server = new RedisServer(['user limiter on >secret ~* +@all -evalsha']);
        $limiter = new \RateLimiter($server->dsn(['username' => 'limiter', 'password' => 'secret'] + self::PATIENT));
        self::assertAdmitted(4, $limiter->consume('key', '5/hour'));

        $this->expectExceptionMessage('ACL');
        $limiter->consume('key', '5/hour');
    }

    public function testADsnThatDoesNotFitTheServerSaysWhatWould(): void
    {
        [$plain, $node] = [RedisServer::shared(), RedisCluster::shared()->primaries[0]];
        $as = fn ($scheme, $path = '') => Stores::withOptions("$scheme://127.0.0.1:$plain->port$path");

        $this->assertMisconfigured('has no database 99', $as('redis', '/99'));
        $this->assertMisconfigured('has no password', $as('redis'), ['password' => 'needless']);
        $this->assertMisconfigured('use redis://', $as('redis+cluster'));
        $this->assertMisconfigured('scheme', $as('redis+sentinel', '/main'));
        $this->assertMisconfigured('use redis+cluster://', $node->dsn(), ['prefix' => '{foo}']);
    }

    #[TestWith([['SET', 'not a counter']])]
    #[TestWith([['LPUSH', 'a list']])]
    public function testAForeignValueThrowsForItsKeyAlone(array $write): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($dsn = $server->dsn(self::PATIENT));
        $limiter->consume('key', self::ROOMY);
        [$stored] = $server->call('KEYS', '*');
        $server->call('DEL', $stored);
        $server->call($write[0], $stored, $write[1]);

        $this->assertMisconfigured('prefix', $dsn);
        self::assertAdmitted(4, $limiter->consume('other', '5/hour'));
    }
}
