<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\FakeClock;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

final class PermitTest extends TestCase
{
    #[DataProviderExternal(Stores::class, 'all')]
    public function testAPermitIsHeldUntilItIsReleased(string $store): void
    {
        $limiter = Stores::limiter($store);
        $first = $limiter->acquire('k', 2);
        $second = $limiter->acquire('k', 2);

        self::assertNull($limiter->acquire('k', 2));
        self::assertNull($limiter->acquire('none', 0));
        self::assertTrue($first->renew());
        $first->release();
        self::assertFalse($first->renew());
        $third = $limiter->acquire('k', 2);
        $first->release();
        self::assertNull($limiter->acquire('k', 2));
        $second->release();
        $third->release();
    }

    public function testRenewingStartsTheTtlAgain(): void
    {
        $clock = new FakeClock();
        $limiter = $clock->limiter();
        $permit = $limiter->acquire('k', 1, ttl: 10);
        $clock->advance(9);
        $permit->renew();
        $clock->advance(9);
        self::assertNull($limiter->acquire('k', 1));

        $clock->advance(1);
        self::assertFalse($permit->renew());
        self::assertNotNull($limiter->acquire('k', 1));
        $permit->release();
        self::assertNull($limiter->acquire('k', 1));
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testAPermitEndsWithItsScriptAndNotWithItsVariable(string $store): void
    {
        $dsn = Stores::dsn($store);
        $holder = self::holder($dsn, 3600);
        self::assertFalse(self::isFree($dsn));

        $holder->result();
        self::assertTrue(self::isFree($dsn));
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testAKilledHoldersPermitExpires(string $store): void
    {
        $dsn = Stores::dsn($store);
        $start = microtime(true);
        self::holder($dsn, 0.4)->process->stop();

        Wait::until(fn () => self::isFree($dsn), 'the permit to expire');
        self::assertGreaterThan(0.4, microtime(true) - $start);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testAForkedChildReleasesItsOwnPermitsOnly(string $store): void
    {
        $free = Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            $permit = $limiter->acquire('released', 1);
            $limiter->acquire('left', 1);
            if (pcntl_fork() === 0) {
                $permit->release();
                $limiter->acquire('child', 1);
                exit;
            }
            pcntl_wait($status);
            return array_map(fn ($key) => $limiter->acquire($key, 1) !== null, ['released', 'left', 'child']);
            PHP, ['dsn' => Stores::dsn($store)]);

        self::assertSame([false, false, true], $free);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testRacingProcessesNeverHoldMoreThanTheMaximum(string $store): void
    {
        $peaks = Script::race(8, <<<'PHP'
            $limiter = new RateLimiter($dsn);
            for ($peak = $turns = 0; $turns < 20; usleep(200)) {
                if ($permit = $limiter->acquire('k', 3)) {
                    touch("$folder/$worker");
                    usleep(500);
                    $peak = max($peak, count(glob("$folder/*")));
                    unlink("$folder/$worker");
                    $permit->release();
                    $turns++;
                }
            }
            return $peak;
            PHP, ['dsn' => Stores::dsn($store, ['timeout' => 10]), 'folder' => TempDir::create()]);

        self::assertLessThanOrEqual(3, max($peaks));
    }

    private static function isFree(string $dsn): bool
    {
        $permit = (new \RateLimiter($dsn))->acquire('k', 1);
        $permit?->release();

        return $permit !== null;
    }

    private static function holder(string $dsn, float $ttl): Script
    {
        $holder = new Script(<<<'PHP'
            echo (new RateLimiter($dsn))->acquire('k', 1, $ttl) ? 'held' : 'refused';
            fgets(STDIN);
            PHP, compact('dsn', 'ttl'));
        $holder->process->awaitOutput('held');

        return $holder;
    }
}
