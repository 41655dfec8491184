<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\ConfigurationException;
use RateLimiter\Limit;
use RateLimiter\Tests\Support\FakeClock;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

final class ArgumentsTest extends TestCase
{
    private const LIMIT = '5/hour';

    public function testWithoutStrictTypesScalarsAreCoercedAsInPhp(): void
    {
        $remaining = Script::run(<<<'PHP'
            $limiter = new \RateLimiter('memory://');
            $text = fn ($value) => new class ($value) {
                public function __construct(private $value) {}
                public function __toString() { return $this->value; }
            };
            return [
                $limiter->consume('k', '100/hour', '5')->remaining,
                $limiter->consume('k', '100/hour', 2.0)->remaining,
                $limiter->consume('k', '100/hour', true)->remaining,
                $limiter->consume($text('k'), $text('100/hour'))->remaining,
                $limiter->reserve('k', '100/hour', '1.5', '1')->remaining,
                $limiter->consumeAll(['k' => '100/hour'], '2')->remaining,
                $limiter->check('k', '100', '3600')['remaining'],
                $limiter->hit('k', '10', '60')['remaining'],
                $limiter->consume('k', RateLimiter\Limit::slidingWindow('100', '3600'))->remaining,
            ];
            PHP);

        self::assertSame([95, 93, 92, 91, 90, 88, 87, 9, 86], $remaining);
    }

    public function testCoercingAnObjectToTextDoesNotFreeItDuringTheCall(): void
    {
        $events = Script::run(<<<'PHP'
            $events = new ArrayObject();
            $limiter = new RateLimiter('memory://', ['clock' => function () use ($events) {
                $events[] = 'decided';
                return 1;
            }]);
            $limiter->consume(new class ($events) {
                public function __construct(private $events) {}
                public function __toString() { return 'k'; }
                public function __destruct() { $this->events[] = 'freed'; }
            }, '5/hour');
            return array_values(array_unique((array) $events));
            PHP);

        self::assertSame(['decided', 'freed'], $events);
    }

    public function testAnIntIsAFloatEvenWithStrictTypes(): void
    {
        self::assertTrue(Stores::limiter('memory')->reserve('k', Limit::tokenBucket(1, 60), 1)->allowed);
    }

    public function testArgumentsMayBeNamedAndSkipped(): void
    {
        $limiter = new \RateLimiter(options: ['prefix' => 'x'], dsn: 'memory://');

        self::assertSame(3, $limiter->consume(cost: 2, limit: self::LIMIT, key: 'k')->remaining);
        self::assertSame(2, $limiter->consumeAll(maxWait: 1, limitsByKey: ['k' => self::LIMIT])->remaining);
        self::assertSame(96, $limiter->check('k', windowSeconds: 3600)['remaining']);
        self::assertSame(99, $limiter->hit(windowSeconds: 3600, key: 'k')['remaining']);
        self::assertSame((string) Limit::parse('9/month from 3'), (string) Limit::calendar(9, 'month', from: 3));
    }

    public function testReferencesInsideArraysAreFollowed(): void
    {
        [$key, $limit, $cost, $prefix] = ['k', self::LIMIT, 2, 'p'];
        $limiter = new \RateLimiter('memory://', ['prefix' => &$prefix]);

        self::assertSame(3, $limiter->consumeAll(['k' => &$limit], ['k' => &$cost])->remaining);
        self::assertSame(2, $limiter->consumeEach([&$key], $limit)[0]->remaining);
    }

    public static function badCalls(): iterable
    {
        $ok = self::LIMIT;
        $tooMany = array_fill_keys(['k', ...range(1, 32)], $ok);
        $calls = [
            \TypeError::class => [
                'null key' => ['$key', 'consume', null, $ok],
                'array key' => ['$key', 'consume', [], $ok],
                'float key' => ['$key', 'consume', 1.5, $ok],
                'int limit' => ['$limit', 'consume', 'k', 5],
                'object limit' => ['$limit', 'consume', 'k', new \stdClass()],
                'text cost' => ['$cost', 'consume', 'k', $ok, '1'],
                'text wait' => ['$maxWait', 'wait', 'k', $ok, '1'],
                'text count in hit' => ['$limit', 'hit', 'k', 'many'],
                'null among limits' => ['"b"', 'consumeAll', ['k' => $ok, 'b' => null]],
                'array among costs' => ['cost', 'consumeAll', ['k' => $ok], ['k' => []]],
                'null among keys' => ['"1"', 'consumeEach', ['k', null], $ok],
            ],
            \ArgumentCountError::class => [
                'too few' => ['argument', 'consume', 'k'],
                'too many' => ['argument', 'consume', 'k', $ok, 1, 1],
                'too few for hit' => ['argument', 'hit'],
            ],
            \ValueError::class => [
                'empty key' => ['empty', 'consume', '', $ok],
                'huge key' => ['64', 'consume', str_repeat('k', 65_537), $ok],
                'empty among keys' => ['empty', 'consumeEach', [...array_fill(0, 3000, 'k'), ''], $ok],
                'empty among limits' => ['empty', 'consumeAll', ['k' => $ok, '' => $ok]],
                '33 limits' => ['32', 'consumeAll', $tooMany],
                'negative cost' => ['cost', 'consume', 'k', $ok, -1],
                'negative among costs' => ['cost', 'consumeAll', ['k' => $ok, 'b' => $ok], ['b' => -1]],
                'cost of an unknown key' => ['typo', 'consumeAll', ['k' => $ok], ['typo' => 2]],
                'bare number' => ['100', 'consume', 'k', '100'],
                'thousands comma' => ['1,000', 'consume', 'k', '1,000/hour'],
                'bad second limit' => ['fortnight', 'consume', 'k', "$ok; 1/fortnight"],
                'binary limit' => ['limit', 'consume', 'k', "5/\0\xff"],
                'long period' => ['400', 'consume', 'k', '1/401d'],
                'negative wait' => ['wait', 'reserve', 'k', $ok, -1.0],
                'NAN wait' => ['wait', 'wait', 'k', $ok, NAN],
                'NAN block' => ['seconds', 'block', 'k', $ok, NAN],
                'negative block' => ['seconds', 'block', 'k', $ok, -1.0],
                'negative permits' => ['', 'acquire', 'k', -1],
                'zero ttl' => ['ttl', 'acquire', 'k', 1, 0.0],
                'negative count' => ['', 'check', 'k', -1, 3600],
                'zero window' => ['', 'hit', 'k', 1, 0],
                'huge window' => ['400', 'increment', 'k', PHP_INT_MAX],
            ],
            \Error::class => ['unknown method' => ['undefined method', 'consum', 'k', $ok]],
        ];
        foreach ($calls as $class => $rows) {
            foreach ($rows as $name => $row) {
                yield $name => [$class, $row[0], $row[1], array_slice($row, 2)];
            }
        }
    }

    #[DataProvider('badCalls')]
    public function testABadCallSaysWhyAndChangesNothing(string $class, string $why, string $verb, array $values): void
    {
        $limiter = Stores::limiter('shm');

        Thrown::assert($class, $why, fn () => $limiter->$verb(...$values));
        self::assertSame(5, $limiter->peek('k', self::LIMIT)->remaining);
    }

    public function testABadSettlementLeavesTheChargeOpen(): void
    {
        $charge = Stores::limiter('memory')->consume('k', self::LIMIT);

        Thrown::assert(\ValueError::class, 'cost', fn () => $charge->settle(-1));
        Thrown::assert(\ValueError::class, 'typo', fn () => $charge->settle(['typo' => 1]));
        self::assertTrue($charge->refund());
    }

    #[TestWith(['', [], 'empty'])]
    #[TestWith(['mysql://127.0.0.1', [], 'redis'])]
    #[TestWith(['memory://?timout=1', [], 'timeout'])]
    #[TestWith(['memory://', ['on_falure' => 'deny'], 'on_failure'])]
    #[TestWith(['memory://', ['on_failure' => 'maybe'], 'on_failure'])]
    #[TestWith(['shm://test', ['clock' => 'microtime'], 'clock'])]
    public function testBadSettingsAreAConfigurationError(string $dsn, array $options, string $why): void
    {
        $thrown = Thrown::assert(ConfigurationException::class, $why, fn () => new \RateLimiter($dsn, $options));

        self::assertInstanceOf(\RateLimiter\Exception::class, $thrown);
        self::assertSame(__FILE__, $thrown->getFile());
    }

    #[TestWith([null])]
    #[TestWith([false])]
    #[TestWith([''])]
    public function testAnOptionFromAnUnsetVariableIsLeftOut(mixed $value): void
    {
        $limiter = new \RateLimiter(Stores::dsn('redis'), ['password' => $value, 'on_failure' => $value]);

        self::assertFalse($limiter->consume('k', self::LIMIT)->degraded);
    }

    public function testAClockMayThrowOrUseTheLimiter(): void
    {
        $failing = new \RateLimiter('memory://', ['clock' => fn () => throw new \DomainException('no time')]);
        Thrown::assert(\DomainException::class, 'no time', fn () => $failing->consume('k', self::LIMIT));

        $calls = 0;
        $limiter = new \RateLimiter('memory://', ['clock' => function () use (&$limiter, &$calls) {
            if ($calls++ === 0) {
                $limiter->consume('k', self::LIMIT);
            }

            return FakeClock::START;
        }]);
        self::assertSame(3, $limiter->consume('k', self::LIMIT)->remaining);
    }

    /** Whatever PHP allows must end in a value or an exception. A crash fails the script. */
    public function testNoValueInAnyPlaceCrashesTheProcess(): void
    {
        $calls = Script::run(<<<'PHP'
            $limiter = new \RateLimiter('memory://');
            $limit = RateLimiter\Limit::parse('5/ms');
            $objects = [$limiter, $limit, $limiter->consume('k', $limit), $limiter->acquire('k', 1)];
            $values = [
                null, true, 0, 1, -1, PHP_INT_MAX, PHP_INT_MIN, 0.001, 1e300, INF, NAN, '', 'k', "\0\xff", '5/ms',
                'month', [], [[]], ['k' => '5/ms'], ['k' => PHP_INT_MAX], ['text' => 1], STDIN, fn () => 1, ...$objects,
            ];
            mt_srand(1);
            $calls = 0;
            $attempt = function ($call) use (&$calls) {
                $calls++;
                try { $call(); } catch (Throwable) {}
            };
            foreach ($objects as $object) {
                $class = new ReflectionClass($object);
                $attempt(fn () => clone $object);
                $attempt(fn () => [unserialize(serialize($object)), var_export($object, true), $object == $limit]);
                $attempt(fn () => $objects[] = $class->newInstanceWithoutConstructor());
                $attempt(fn () => (string) unserialize(sprintf('O:%d:"%s":0:{}', strlen($class->name), $class->name)));
                foreach ($class->getMethods() as $method) {
                    for ($round = 0; $round < 3000 && $method->name !== 'wait'; $round++) {
                        $arguments = array_map(fn () => $values[array_rand($values)], $method->getParameters());
                        $attempt(fn () => $method->invoke($object, ...$arguments));
                    }
                }
            }
            return $calls;
            PHP);

        self::assertGreaterThan(90_000, $calls);
    }

    public function testCostsByKeyMayBeWholeNumbersInAnyForm(): void
    {
        $decision = (new \RateLimiter('memory://'))->consumeAll(['a' => '9/m', 'b' => '9/m'], ['a' => '5', 'b' => 2.0]);

        self::assertSame([4, 7], array_column($decision->byKey(), 'remaining'));
        Thrown::assert(\TypeError::class, '"a"', fn () => $decision->settle(['a' => 1.5]));
    }

    public function testFalseTurnsTheDenyCacheOffButHidesNoMisspeltOption(): void
    {
        $limiter = new \RateLimiter(Stores::dsn('redis'), ['deny_cache' => false, 'prefix' => uniqid()]);
        $before = $limiter->stats()['round_trips'];
        array_map(fn () => $limiter->consume('k', '1/hour'), range(1, 40));

        self::assertGreaterThanOrEqual($before + 40, $limiter->stats()['round_trips']);
        Thrown::assert(\RateLimiter\ConfigurationException::class, 'password', fn () => new \RateLimiter('memory://', [
            'pasword' => false,
        ]));
    }

    public function testAClockMayBeAPrivateMethod(): void
    {
        $limiter = new \RateLimiter('memory://', ['clock' => [$this, 'quarterPast']]);

        self::assertSame(2700, $limiter->consume('k', '1/hour fixed')->reset);
    }

    public function testPermitsAreEqualOnlyToThemselvesAndALimitToItsClone(): void
    {
        $limiter = new \RateLimiter('memory://');
        $permits = [$limiter->acquire('k', 2), $limiter->acquire('k', 2)];
        $limit = Limit::parse('1/s');

        self::assertSame(1, array_search($permits[1], $permits));
        self::assertEquals($limit, clone $limit);
    }

    private function quarterPast(): int
    {
        return 900;
    }
}
