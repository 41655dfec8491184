<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Tests\Support\Certificates;
use RateLimiter\Tests\Support\Imitations;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\RedisSentinel;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\Twemproxy;

/** Every verb on every form of Redis, as a user who has only the ACL that docs/failures.md gives. */
final class RedisVerbsTest extends RedisFaultCase
{
    private const LIMITS = ['5/day', '5/day fixed unaligned', '5/day bucket', '5/day approximate', '5/year'];

    public static function forms(): array
    {
        $sentinel = fn (?Certificates $tls) => [$group = new RedisSentinel(null, 'watch', $tls), [$group->master]];
        $cluster = fn (?Certificates $tls) => [$cluster = new RedisCluster(tls: $tls), $cluster->primaries];

        return [
            'one server' => [fn () => [$server = new RedisServer(), [$server]], false],
            'one server with TLS' => [fn ($tls) => [$server = $tls->server(), [$server]], true],
            'Sentinel' => [$sentinel, false],
            'Sentinel with TLS' => [$sentinel, true],
            'Cluster' => [$cluster, false],
            'Cluster with TLS' => [$cluster, true],
        ];
    }

    #[DataProvider('forms')]
    public function testEveryVerb(callable $start, bool $withTls): void
    {
        [$store, $nodes] = $start($tls = $withTls ? new Certificates() : null);
        array_map(self::addUser(...), $nodes);
        $dsn = $tls && $store instanceof RedisServer
            ? Stores::withOptions("rediss://127.0.0.1:$store->port", $tls->options())
            : $store->dsn();
        $options = ['username' => 'limiter', 'password' => 'secret', 'db' => $store instanceof RedisCluster ? 0 : 1];

        self::useEveryVerb($dsn, $options);

        self::assertSame([], array_merge(...array_map(fn ($node) => $node->call('ACL', 'LOG'), $nodes)));
    }

    #[TestWith(['restricted'])]
    #[TestWith(['serverless'])]
    public function testEveryVerbOnAManagedService(string $imitation): void
    {
        self::addUser($server = Imitations::start($imitation));

        self::useEveryVerb($server->dsn(), ['username' => 'limiter', 'password' => 'secret']);

        self::assertSame([], $server->call('ACL', 'LOG'));
    }

    public function testEveryVerbBehindAProxy(): void
    {
        $proxy = new Twemproxy();

        self::useEveryVerb($proxy->dsn(), []);
    }

    private static function addUser(RedisServer $server): void
    {
        preg_match('/^ACL SETUSER [^`]+/m', file_get_contents(__DIR__ . '/../../../docs/failures.md'), $acl);
        $server->call(...preg_split('/\s+/', trim($acl[0])));
    }

    private static function useEveryVerb(string $dsn, array $options): void
    {
        $limiter = new \RateLimiter($dsn, $options + ['on_failure' => 'throw'] + self::PATIENT);
        array_map(fn ($limit) => self::useLimit($limiter, $limit), self::LIMITS);
        self::useTheRest($limiter);
        self::assertSame(0, $limiter->stats()['errors']);
    }

    private static function useLimit(\RateLimiter $limiter, string $limit): void
    {
        self::assertAdmitted(4, $limiter->consume('a', $limit));
        self::assertTrue($limiter->reserve('a', $limit, 1)->settle(2));
        self::assertAdmitted(1, $limiter->wait('a', $limit, 1));
        self::assertAdmitted(3, $limiter->adjust('a', $limit, -2));
        self::assertTrue($limiter->consumeAll(['a' => $limit, 'b' => $limit, 'c' => $limit], 2)->refund());
        self::assertSame([2, 4, 4], array_column($limiter->consumeEach(['a', 'b', 'c'], $limit), 'remaining'));
        $limiter->block('a', $limit, 60);
        self::assertFalse($limiter->consumeAll(['a' => $limit, 'b' => $limit])->allowed);
        $limiter->reset('a', $limit);
        self::assertAdmitted(5, $limiter->peek('a', $limit));
        self::assertAdmitted(4, $limiter->peek('b', $limit));
    }

    private static function useTheRest(\RateLimiter $limiter): void
    {
        $limiter->increment('short', 3600);
        self::assertSame(3, $limiter->check('short', 5, 3600)['remaining']);
        self::assertSame(4, $limiter->hit('short', 5, 3600)['remaining']);

        $longLog = array_map(fn () => $limiter->consume('log', '200/hour penalty 1d'), range(0, 200));
        self::assertSame(86_400, $longLog[200]->retryAfter);
        $batch = $limiter->consumeEach(range(1, 20_000), '1/day');
        self::assertCount(20_000, array_filter(array_column($batch, 'allowed')));

        $permit = $limiter->acquire('job', 1);
        self::assertNull($limiter->acquire('job', 1));
        self::assertTrue($permit->renew());
        $permit->release();
        $limiter->acquire('job', 1)->release();
    }
}
