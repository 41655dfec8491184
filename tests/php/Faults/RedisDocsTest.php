<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use RateLimiter\Tests\Support\Certificates;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Stores;

/** The examples of docs/stores.md. */
final class RedisDocsTest extends RedisFaultCase
{
    public function testOptions(): void
    {
        $server = new RedisServer();

        ['limiter' => $limiter] = Docs::run('docs/stores.md', 'Options', replace: [
            '6379/1?' => "$server->port/1?shm_dir=$server->folder&size=1M&",
            'REDIS_PASSWORD' => 'A_VARIABLE_THAT_IS_NOT_SET',
        ]);

        self::assertRecovers($limiter);
        $server->call('SELECT', 1);
        self::assertCount(1, $server->call('KEYS', 'shop:*'));
        $server->kill();
        self::assertFalse($limiter->consume('key', self::ROOMY)->allowed);
    }

    public function testTls(): void
    {
        $server = ($tls = new Certificates())->server();

        ['limiter' => $limiter] = Docs::run('docs/stores.md', 'TLS', replace: [
            'redis.internal:6380' => Stores::withOptions("127.0.0.1:$server->port", self::PATIENT),
            '/etc/redis/ca.pem' => $tls->ca,
            '/etc/redis/client.pem' => $tls->cert,
            '/etc/redis/client.key' => $tls->key,
        ]);

        self::assertAdmitted(4, $limiter->consume('key', '5/hour'));
    }
}
