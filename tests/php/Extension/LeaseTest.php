<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;

final class LeaseTest extends TestCase
{
    private const HOT = '1000000/1000h fixed';

    #[TestWith([self::HOT])]
    #[TestWith(['1000000/1000h bucket'])]
    public function testAHotKeyMakesFewRoundTrips(string $limit): void
    {
        $limiter = (new Hosts(['lease' => 1]))->limiter();

        self::assertLessThan(250, Hosts::roundTrips($limiter, $limit, 5000));
        self::assertSame(5000, $limiter->stats()['allowed']);
    }

    #[TestWith([self::HOT, 0])]
    #[TestWith(['1000000/hour', 1])]
    #[TestWith([self::HOT . ' penalty 1h', 1])]
    #[TestWith([self::HOT . '; 1000000/999h fixed', 1])]
    public function testOtherCallsAlwaysAskRedis(string $limit, int $lease): void
    {
        $limiter = (new Hosts(['lease' => $lease]))->limiter();
        $limiter->consume('k', $limit);

        self::assertSame(200, Hosts::roundTrips($limiter, $limit, 200));
    }

    #[TestWith(['5000/1000h fixed'])]
    #[TestWith(['5000/1000h bucket'])]
    public function testHostsTogetherGetNearlyAllOfTheLimitAndNoMore(string $limit): void
    {
        $admitted = array_sum((new Hosts(['lease' => 1]))->race(<<<'PHP'
            return RateLimiter\Tests\Extension\Hosts::admitted($limiter, $limit, 6000);
            PHP, compact('limit')));

        self::assertLessThanOrEqual(5000, $admitted);
        self::assertGreaterThanOrEqual(4950, $admitted);
    }

    public function testNoWindowAdmitsMoreThanItsLimit(): void
    {
        $windows = [];
        foreach (self::admissions('500/100ms fixed') as [$from, $to]) {
            if (intdiv($from, 100_000) === intdiv($to, 100_000)) {
                $windows[] = intdiv($from, 100_000);
            }
        }

        self::assertLessThanOrEqual(500, max(array_count_values($windows)));
    }

    public function testNoStretchOfTimeGetsMoreThanTheBurstAndTheRefill(): void
    {
        $admissions = self::admissions('2000/second burst 400');
        usort($admissions, fn ($first, $second) => $first[1] <=> $second[1]);

        $excess = 0;
        foreach (array_column($admissions, 0) as $index => $start) {
            $count = 0;
            foreach ($index % 20 === 0 ? $admissions : [] as [$from, $to]) {
                if ($from >= $start) {
                    $excess = max($excess, ++$count - ($to - $start) / 500);
                }
            }
        }
        self::assertLessThanOrEqual(400, $excess);
    }

    public function testAKeyThatCoolsDownGetsAllItsLeftoversBack(): void
    {
        $limiter = (new Hosts(['lease' => 0.01]))->limiter();
        Hosts::admitted($limiter, self::HOT, 3000);
        for ($hit = 0; $hit < 15; $hit++) {
            usleep(11_000);
            $limiter->consume('k', self::HOT);
        }

        self::assertSame(1_000_000 - 3015, $limiter->peek('k', self::HOT)->remaining);
    }

    public function testABlockOnThisHostDropsTheLease(): void
    {
        $limiter = (new Hosts(['lease' => 10]))->limiter();
        Hosts::admitted($limiter, self::HOT, 300);
        $limiter->block('k', self::HOT, 3600);

        self::assertFalse($limiter->consume('k', self::HOT)->allowed);
    }

    public function testALoweredLimitAppliesOnTheNextCall(): void
    {
        $limiter = (new Hosts(['lease' => 10]))->limiter();
        Hosts::admitted($limiter, self::HOT, 300);

        self::assertFalse($limiter->consume('k', '300/1000h fixed')->allowed);
    }

    /** For each hit admitted in a bursty load, the microseconds between which it was decided. */
    private static function admissions(string $limit): array
    {
        return array_merge(...(new Hosts(['lease' => 0.05]))->race(<<<'PHP'
            mt_srand($worker);
            $now = fn () => (int) round(microtime(true) * 1e6);
            for ($admissions = [], $end = $now() + 800_000; ($from = $now()) < $end;) {
                if ($limiter->consume('k', $limit)->allowed) $admissions[] = [$from - 1, $now() + 1];
                if (mt_rand(0, 150) === 0) usleep(mt_rand(0, 60_000));
            }
            return $admissions;
            PHP, compact('limit')));
    }
}
