<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RateLimiter\Limit;

final class LimitTest extends TestCase
{
    public static function constructors(): iterable
    {
        $limits = [
            '100/minute' => Limit::slidingWindow(100, 60),
            '3 Per  250 MS' => Limit::slidingWindow(3, 0.25),
            '100/minute fixed' => Limit::fixedWindow(100, 60),
            '100/minute fixed unaligned' => Limit::fixedWindow(100, 60, aligned: false),
            '100/minute approximate' => Limit::approximateWindow(100, 60),
            '20/second bucket' => Limit::tokenBucket(20, 1),
            '20/second burst 50' => Limit::tokenBucket(20, 1, burst: 50),
            '10/second queue 5' => Limit::leakyBucket(10, 1, queue: 5),
            '100_000/month from 15' => Limit::calendar(100_000, 'month', from: 15),
            '1000/day fixed Europe/Berlin' => Limit::calendar(1000, 'day', 'Europe/Berlin'),
            '5/15m penalty 1h' => Limit::slidingWindow(5, 900)->withPenalty(3600),
            '100/minute as search' => Limit::slidingWindow(100, 60)->named('search'),
            '10/second, 1000/day' => Limit::all(Limit::slidingWindow(10, 1), '1000/day'),
        ];
        foreach ($limits as $text => $limit) {
            yield $text => [$text, $limit];
        }
    }

    #[DataProvider('constructors')]
    public function testTextAndConstructorAgreeAndSurviveStorage(string $text, Limit $limit): void
    {
        $copies = [
            Limit::parse($text),
            Limit::parse((string) $limit),
            unserialize(serialize($limit)),
            json_decode(json_encode($limit)),
            eval('return ' . var_export($limit, true) . ';'),
        ];

        self::assertSame(array_fill(0, 5, (string) $limit), array_map(strval(...), $copies));
    }

    public function testItIsImmutable(): void
    {
        $limit = Limit::parse('5/minute');
        $limit->withPenalty(60);
        $limit->named('other');

        self::assertSame('5/minute', (string) $limit);
    }

    public function testDifferentLimitsAreNotEqual(): void
    {
        self::assertTrue(Limit::parse('5/minute') == Limit::slidingWindow(5, 60));
        self::assertFalse(Limit::parse('5/minute') == Limit::parse('6/minute'));
    }

    public function testValuesPastTheBoundsAreRefused(): void
    {
        $calls = [
            fn () => Limit::slidingWindow(-1, 60),
            fn () => Limit::slidingWindow(2 ** 47 + 1, 60),
            fn () => Limit::fixedWindow(1, 0.0004),
            fn () => Limit::fixedWindow(1, NAN),
            fn () => Limit::tokenBucket(1, 86_400, burst: 401),
            fn () => Limit::leakyBucket(1, 1, queue: -1),
            fn () => Limit::calendar(1, 'fortnight'),
            fn () => Limit::calendar(1, 'month', 'Europe/Nowhere'),
            fn () => Limit::calendar(1, 'month', from: 32),
            fn () => Limit::parse('1/minute')->withPenalty(-1),
            fn () => Limit::parse('1/minute; 2/hour')->named('both'),
            fn () => Limit::all(),
        ];
        foreach ($calls as $call) {
            Thrown::assert(\ValueError::class, ' ', $call);
        }
    }
}
