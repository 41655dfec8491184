<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Stores;

final class KeysTest extends TestCase
{
    #[DataProviderExternal(Stores::class, 'all')]
    public function testDifferentKeysNeverShareACounter(string $store): void
    {
        $limiter = Stores::limiter($store);
        $long = str_repeat('x', 65_535);
        $keys = [
            ...array_map(chr(...), range(0, 255)),
            ...["a\0", "a\0b", "a\0c", "a\r\n", 'a ', "\u{e9}", "e\u{301}", '01', '1.0', -1, PHP_INT_MAX, PHP_INT_MIN],
            ...['{a}', '{a}b', '{}', '}{', 'a}', '%7D', '%7d', 'a:b', 'a}:b', "\xff\xfe"],
            ...["{$long}a", "{$long}b", "a$long", $long, hash('sha256', $long), hash('sha256', $long, true)],
        ];
        $allowed = fn () => array_map(fn ($key) => $limiter->consume($key, '1/hour')->allowed, $keys);

        self::assertSame(array_fill(0, count($keys), true), $allowed());
        self::assertSame(array_fill(0, count($keys), false), $allowed());
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testAnIntIsTheSameKeyAsItsDigits(string $store): void
    {
        $limiter = Stores::limiter($store);
        $limiter->consume(42, '5/hour');
        $limiter->consumeAll(['42' => '5/hour']);

        self::assertSame(3, $limiter->peek('42', '5/hour')->remaining);
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testAlgorithmsPeriodsAndNamesHaveCountersOfTheirOwn(string $store): void
    {
        $limiter = Stores::limiter($store);
        $limits = [...array_values(Algorithms::limits(1)), '1/999h', '1/1000h as a', '1/1000h as b'];

        foreach ($limits as $limit) {
            self::assertTrue($limiter->consume('k', $limit)->allowed, $limit);
        }
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testObjectsShareCountersUnlessTheirPrefixesDiffer(string $store): void
    {
        $dsn = Stores::dsn($store);
        (new \RateLimiter($dsn))->consume('k', '1/hour');

        self::assertFalse((new \RateLimiter($dsn))->peek('k', '1/hour')->allowed);
        self::assertTrue((new \RateLimiter($dsn, ['prefix' => 'other:']))->peek('k', '1/hour')->allowed);
    }

    public function testMemoryIsPrivateToTheObject(): void
    {
        $first = new \RateLimiter('memory://');
        $first->consume('k', '1/hour');

        self::assertTrue((new \RateLimiter('memory://'))->peek('k', '1/hour')->allowed);
    }
}
