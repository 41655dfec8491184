<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Tests\Support\FaultyProxy;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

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

    #[TestWith(['-evalsha'])]
    #[TestWith(['-time'])]
    #[TestWith(['-set'])]
    #[TestWith(['resetkeys ~other:*'])]
    public function testAnAclThatLacksSomethingThrows(string $rule): void
    {
        $server = new RedisServer(["user limiter on >secret ~* +@all $rule"]);

        $this->assertMisconfigured('ACL', $server->dsn(), ['username' => 'limiter', 'password' => 'secret']);
    }

    public function testADsnThatDoesNotFitTheServerSaysWhatWould(): void
    {
        [$plain, $node] = [RedisServer::shared(), RedisCluster::shared()->primaries[0]];
        $as = fn ($scheme, $path = '') => Stores::withOptions("$scheme://127.0.0.1:$plain->port$path");

        $this->assertMisconfigured('database', $as('redis', '/99'));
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
