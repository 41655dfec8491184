<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RateLimiter\ConfigurationException;
use RateLimiter\Laravel\RedisConnection;

/** Settings as apps have them. Nothing here connects. */
final class RedisConnectionTest extends TestCase
{
    public static function settings(): array
    {
        $unset = ['url' => null, 'username' => null, 'password' => null, 'host' => 'db.test', 'port' => '6379'];
        $files = ['cafile' => '/ca.pem', 'local_cert' => '/me.pem', 'local_pk' => '/me.key', 'verify_peer' => true];
        $tls = ['db' => '0', 'tls_ca' => '/ca.pem', 'tls_cert' => '/me.pem', 'tls_key' => '/me.key'];
        $nodes = [['host' => 'a.test', 'port' => 1, 'database' => 1, 'password' => 's'], ['url' => 'tcp://b.test:2']];
        $predis = ['client' => 'predis'];

        return [
            'defaults' => [['cache' => $unset + ['database' => '1']], 'redis://db.test:6379', ['db' => '1']],
            'IPv6' => [['cache' => ['host' => '::1', 'port' => 7]], 'redis://[::1]:7', ['db' => '0']],
            'a user alone' => [['cache' => ['username' => 'u'] + $unset], 'redis://db.test:6379', ['db' => '0']],
            'a pair as the password' => [
                ['cache' => ['password' => ['u', 's']] + $unset],
                'redis://db.test:6379',
                ['username' => 'u', 'password' => 's', 'db' => '0'],
            ],
            'a URL with TLS' => [
                ['cache' => ['url' => 'rediss://u:a%40b@url.test:6380/2'] + $unset],
                'rediss://url.test:6380',
                ['username' => 'u', 'password' => 'a@b', 'db' => '2'],
            ],
            "Predis's parameters under phpredis" => [
                ['options' => ['parameters' => ['scheme' => 'tls', 'password' => 't']], 'cache' => $unset],
                'redis://db.test:6379',
                ['db' => '0'],
            ],
            'a URL alone' => [['cache' => 'tls://url.test:1?database=4'], 'rediss://url.test:1', ['db' => '4']],
            'the scheme' => [['cache' => ['scheme' => 'tls'] + $unset], 'rediss://db.test:6379', ['db' => '0']],
            'the scheme in the host' => [['cache' => ['host' => 'tls://db.test']], 'rediss://db.test', ['db' => '0']],
            "phpredis's certificates" => [
                ['cache' => ['scheme' => 'tls', 'context' => ['stream' => $files]] + $unset],
                'rediss://db.test:6379',
                $tls,
            ],
            "Predis's certificates" => [
                $predis + ['cache' => ['scheme' => 'tls', 'ssl' => $files] + $unset],
                'rediss://db.test:6379',
                $tls,
            ],
            'TLS that is not verified' => [
                ['cache' => 'rediss://url.test:1?context[stream][verify_peer]=0&context[stream][verify_peer_name]=0'],
                'rediss://url.test:1',
                ['db' => '0', 'tls_verify' => 'false'],
            ],
            'a socket' => [['cache' => ['host' => 'unix:///run/a b.sock']], 'unix:///run/a%20b.sock', ['db' => '0']],
            'a cluster' => [
                ['clusters' => ['cache' => $nodes]],
                'redis+cluster://a.test:1,b.test:2',
                ['password' => 's'],
            ],
            'a cluster with TLS' => [
                ['clusters' => ['cache' => [$unset], 'options' => ['password' => 't', 'context' => ['ssl' => []]]]],
                'rediss+cluster://db.test:6379',
                ['password' => 't'],
            ],
            "Predis's cluster" => [
                $predis + [
                    'options' => ['cluster' => 'redis', 'parameters' => ['scheme' => 'tls', 'password' => 't']],
                    'clusters' => ['cache' => [$unset]],
                ],
                'rediss+cluster://db.test:6379',
                ['password' => 't'],
            ],
            "Predis's sentinels" => [
                $predis + ['cache' => ['tcp://a.test:26379?username=u&password=s', 'tcp://b.test:26379', 'options' => [
                    'replication' => 'sentinel',
                    'service' => 'main',
                    'parameters' => ['password' => 't', 'database' => 2],
                ]]],
                'redis+sentinel://a.test:26379,b.test:26379/main',
                ['password' => 't', 'sentinel_username' => 'u', 'sentinel_password' => 's', 'db' => '2'],
            ],
        ];
    }

    #[DataProvider('settings')]
    public function testSettingsBecomeADsnThatTheExtensionTakes(array $redis, string $dsn, array $options): void
    {
        $connection = RedisConnection::named('cache', $redis);

        self::assertSame([$dsn, $options], [$connection->dsn(), $connection->options()]);
        new \RateLimiter($dsn, $options);
    }

    public static function foreignSettings(): array
    {
        $node = ['host' => 'db.test'];
        $predis = ['client' => 'predis'];

        return [
            'no such connection' => [['default' => $node], 'not in database.redis'],
            'another client' => [['client' => 'phpredis-sentinel', 'cache' => $node], 'custom client'],
            'sharding' => [$predis + ['clusters' => ['cache' => [$node, $node]]], 'sharded'],
            'replication' => [$predis + ['cache' => [$node, $node, 'options' => ['replication' => 1]]], 'replicated'],
            'any name from the authority' => [['cache' => 'rediss://db.test?context[ssl][verify_peer_name]=0'], 'TLS'],
            'a pinned certificate' => [
                ['cache' => 'rediss://db.test?context[ssl][verify_peer]=0&context[ssl][peer_fingerprint][sha1]=ab'],
                'TLS',
            ],
            'a context without TLS' => [['cache' => $node + ['context' => ['ssl' => ['verify_peer' => true]]]], 'TLS'],
            'a malformed URL' => [['cache' => ['url' => 'redis:///:x']], 'address'],
            'another scheme' => [$predis + ['cache' => $node + ['scheme' => 'http']], 'address'],
        ];
    }

    #[DataProvider('foreignSettings')]
    public function testWhatTheExtensionWouldReachOtherwiseHasNoDsn(array $redis, string $reason): void
    {
        $this->expectException(ConfigurationException::class);
        $this->expectExceptionMessage($reason);
        RedisConnection::named('cache', $redis)->dsn();
    }

    public function testTheConnectionsPrefixWins(): void
    {
        $prefix = fn ($own) => RedisConnection::named('cache', ['options' => ['prefix' => 'all:'], 'cache' => $own])
            ->prefix();

        self::assertSame('all:', $prefix(['host' => 'db.test']));
        self::assertSame('own:', $prefix(['prefix' => 'own:']));
        self::assertSame('{own}', $prefix(['options' => ['prefix' => '{own}']]));
    }
}
