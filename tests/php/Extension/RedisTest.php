<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

/** What the extension does to a healthy Redis. */
final class RedisTest extends TestCase
{
    private RedisServer $redis;
    private \RateLimiter $limiter;

    protected function setUp(): void
    {
        $this->redis = new RedisServer();
        $this->limiter = new \RateLimiter($this->redis->dsn(['timeout' => 10, 'on_failure' => 'throw']));
    }

    protected function tearDown(): void
    {
        $this->redis->kill();
    }

    public function testTheConstructorDoesNoIo(): void
    {
        $folder = TempDir::create();
        $connections = $this->redis->info('total_connections_received');
        new \RateLimiter($this->redis->dsn(['shm_dir' => $folder]));

        self::assertSame($connections, $this->redis->info('total_connections_received'));
        self::assertSame([], glob("$folder/*"));
    }

    public function testAfterScriptFlushAHitIsChargedOnce(): void
    {
        $this->limiter->consume('k', '10/hour');
        $this->redis->call('SCRIPT', 'FLUSH');
        self::assertSame(8, $this->limiter->consume('k', '10/hour')->remaining);

        $this->redis->call('SCRIPT', 'FLUSH');
        $decisions = $this->limiter->consumeEach(['k', ...range(1, 2000), 'k'], '10/hour');
        self::assertSame([7, ...array_fill(0, 2000, 9), 6], array_column($decisions, 'remaining'));
    }

    public function testEachVerbIsOneRoundTrip(): void
    {
        $limiter = $this->limiter;
        $limit = '100/hour; 100/day bucket; 100/month';
        $verbs = [
            'consume' => fn () => $limiter->consume('k', $limit),
            'consumeAll' => fn () => $limiter->consumeAll(['a' => $limit, 'b' => $limit]),
            'consumeEach' => fn () => $limiter->consumeEach(range(1, 20), '100/hour'),
            'peek' => fn () => $limiter->peek('k', $limit),
            'reserve' => fn () => $limiter->reserve('k', $limit, 1),
            'adjust' => fn () => $limiter->adjust('k', $limit, 1),
            'block' => fn () => $limiter->block('k', $limit, 1),
            'reset' => fn () => $limiter->reset('k', $limit),
            'acquire' => fn () => $limiter->acquire('taken', 1),
        ];
        $permit = array_map(fn ($verb) => $verb(), $verbs)['acquire'];
        $verbs += ['renew' => $permit->renew(...), 'release' => $permit->release(...)];
        $counted = $limiter->stats()['round_trips'];

        self::assertSame(array_map(fn () => 1, $verbs), array_map($this->redis->readsDuring(...), $verbs));
        self::assertSame($counted + count($verbs), $limiter->stats()['round_trips']);
    }

    public function testEveryKeyHasThePrefixAndATtl(): void
    {
        foreach (Algorithms::limits(2) + ['queue' => '1/hour queue 1'] as $limit) {
            $this->limiter->consume('consume', $limit);
            $this->limiter->consume('settle', $limit)->settle(50);
            $this->limiter->consume('refund', $limit, 2)->settle(1);
            $this->limiter->consume('penalty', "$limit penalty 1h", 2);
            $this->limiter->consume('penalty', "$limit penalty 1h");
            $this->limiter->adjust('debt', $limit, PHP_INT_MAX);
            $this->limiter->adjust('credit', $limit, -1);
            $this->limiter->block('block', $limit, 3600);
        }
        $permit = $this->limiter->acquire('permit', 1);
        $permit->renew();

        $keys = $this->redis->call('KEYS', '*');
        self::assertGreaterThan(30, count($keys));
        foreach ($keys as $key) {
            self::assertStringStartsWith('rate_limit:', $key);
            self::assertGreaterThan(0, $this->redis->call('PTTL', $key), $key);
        }
        $permit->release();
    }

    public function testAPeekAndADenialWriteNothing(): void
    {
        foreach (Algorithms::limits(2) as $limit) {
            $this->limiter->consume('used', $limit, 2);
            $writes = $this->redis->info('rdb_changes_since_last_save');
            $this->limiter->peek('used', "$limit penalty 1h");
            $this->limiter->peek('fresh', $limit);
            $this->limiter->consume('fresh', $limit, 3);

            self::assertSame($writes, $this->redis->info('rdb_changes_since_last_save'), $limit);
        }
    }

    public function testKeysExpireByThemselves(): void
    {
        foreach (['5/50ms', '5/50ms fixed', '5/50ms approximate', '5/50ms bucket', '5/50ms queue 2'] as $limit) {
            self::assertTrue($this->limiter->consume('k', $limit)->allowed);
        }

        Wait::until(fn () => $this->redis->call('KEYS', '*') === [], 'the keys to expire');
    }
}
