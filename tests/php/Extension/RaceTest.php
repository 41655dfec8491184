<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

final class RaceTest extends TestCase
{
    public static function limits(): iterable
    {
        return Algorithms::on(Stores::real(), Algorithms::limits(800) + ['queue' => '1/hour queue 799']);
    }

    #[DataProvider('limits')]
    public function testSixteenProcessesAreAdmittedExactlyTheLimit(string $store, string $limit): void
    {
        $admitted = self::race($store, <<<'PHP'
            (str_contains($limit, 'queue') ? $limiter->reserve('k', $limit, 1e7) : $limiter->consume('k', $limit))
            PHP, ['limit' => $limit]);

        self::assertSame(800, array_sum($admitted));
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testKeysTakenInOppositeOrdersNeitherDeadlockNorOverAdmit(string $store): void
    {
        $limits = ['a' => '800/hour', 'b' => '900/1000h bucket', 'c' => '1000/1000h fixed'];
        $admitted = self::race($store, <<<'PHP'
            $limiter->consumeAll($worker % 2 ? $limits : array_reverse($limits))
            PHP, ['limits' => $limits]);

        self::assertSame(800, array_sum($admitted));
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testForkedChildrenShareTheirParentsCounters(string $store): void
    {
        $remaining = Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            $limiter->consume('k', '1000/hour');
            for ($child = 0; $child < 8; $child++) {
                if (pcntl_fork() === 0) {
                    array_map(fn () => $limiter->consume('k', '1000/hour'), range(1, 100));
                    exit;
                }
                $limiter->consume('k', '1000/hour');
            }
            while (pcntl_wait($status) > 0);
            return $limiter->peek('k', '1000/hour')->remaining;
            PHP, ['dsn' => Stores::dsn($store)]);

        self::assertSame(1000 - 1 - 8 * 101, $remaining);
    }

    /** How many of its 100 calls each process was admitted. None has opened the store before the start. */
    private static function race(string $store, string $call, array $variables): array
    {
        return Script::race(16, <<<PHP
            \$limiter = new RateLimiter(\$dsn);
            return count(array_filter(range(1, 100), fn () => {$call}->allowed));
            PHP, $variables + ['dsn' => Stores::dsn($store, ['timeout' => 10, 'on_failure' => 'throw'])]);
    }
}
