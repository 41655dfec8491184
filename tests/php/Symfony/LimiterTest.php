<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Internal\Probe;
use RateLimiter\Symfony\RateLimiterFactory;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\FakeClock;
use RateLimiter\Tests\Support\Stores;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\RateLimiter\RateLimiterFactory as StockFactory;
use Symfony\Component\RateLimiter\Storage\InMemoryStorage;

final class LimiterTest extends TestCase
{
    private const WINDOW = ['id' => 'api', 'policy' => 'fixed_window', 'limit' => 5, 'interval' => '1 hour'];
    private const BUCKET = ['policy' => 'token_bucket', 'rate' => ['interval' => '1 hour']] + self::WINDOW;

    public static function policies(): array
    {
        return [
            'fixed' => [self::WINDOW],
            'sliding' => [['policy' => 'sliding_window'] + self::WINDOW],
            'bucket' => [self::BUCKET],
            'none' => [['id' => 'api', 'policy' => 'no_limit']],
        ];
    }

    #[DataProvider('policies')]
    public function testAnswersAreTheComponents(array $config): void
    {
        $script = function ($factory) {
            $answers = [];
            foreach ([0, 1, 2, 3, 0, -1, 3, 0, 1, 6, 'reset', 5, 1] as $step) {
                try {
                    $limit = $step === 'reset' ? $factory->create('a')->reset() : $factory->create('a')->consume($step);
                    $answers[] = [$limit?->isAccepted(), $limit?->getRemainingTokens(), $limit?->getLimit()];
                } catch (\InvalidArgumentException) {
                    $answers[] = 'too many';
                }
            }

            return [$answers, array_map(fn ($key) => $factory->create($key)->consume()->isAccepted(), ['b', null])];
        };

        $stock = $script(new StockFactory($config, new InMemoryStorage()));
        foreach (Stores::all() as [$store]) {
            self::assertSame($stock, $script(new RateLimiterFactory($config, Stores::limiter($store))), $store);
        }
    }

    public function testTheRetryTimeIsWhenTheNextTokenComes(): void
    {
        $clock = new FakeClock(FakeClock::START + 100);
        $limiter = (new RateLimiterFactory(self::WINDOW, $clock->limiter()))->create('a');

        self::assertRetryIn(0, fn () => $limiter->consume(4));
        $clock->advance(600);
        self::assertRetryIn(0, fn () => $limiter->consume(0));
        self::assertRetryIn(3000, fn () => $limiter->consume(2));
        self::assertRetryIn(3000, fn () => $limiter->consume());
        $clock->advance(0.25);
        self::assertRetryIn(2999.75, fn () => $limiter->consume(0));
    }

    public function testABucketReservesWithoutSleeping(): void
    {
        $limiter = (new RateLimiterFactory(self::BUCKET, (new FakeClock())->limiter()))->create('a');
        $now = $limiter->reserve(5);
        $later = $limiter->reserve(2);

        self::assertEquals([0, true], [$now->getWaitDuration(), $now->getRateLimit()->isAccepted()]);
        self::assertEqualsWithDelta(7200, $later->getWaitDuration(), 30);
        self::assertFalse($later->getRateLimit()->isAccepted());
        self::assertRetryIn(10_800, fn () => $limiter->reserve(1, 10_800)->getRateLimit());
    }

    #[TestWith([self::WINDOW])]
    #[TestWith([self::BUCKET])]
    public function testAReservationPastItsMaximumTakesNothing(array $config): void
    {
        $clock = new FakeClock();
        $limiter = (new RateLimiterFactory($config, $clock->limiter()))->create('a');
        $limiter->consume(5);
        try {
            $limiter->reserve(1, 3599);
            self::fail('It was reserved');
        } catch (MaxWaitDurationExceededException $refusal) {
            self::assertFalse($refusal->getRateLimit()->isAccepted());
        }
        $clock->advance(3600);
        self::assertTrue($limiter->consume()->isAccepted());

        $this->expectException(\InvalidArgumentException::class);
        $limiter->reserve(6);
    }

    public function testAWindowSleepsUntilItHasRoom(): void
    {
        $config = ['interval' => '100 milliseconds'] + self::WINDOW;
        $limiter = (new RateLimiterFactory($config, Stores::limiter('shm')))->create('a');
        $start = microtime(true);
        $limiter->consume(5);
        $reservation = $limiter->reserve(2);

        self::assertGreaterThanOrEqual(0.099, microtime(true) - $start);
        self::assertEquals(0, $reservation->getWaitDuration());
        self::assertSame(3, $reservation->getRateLimit()->getRemainingTokens());
    }

    public function testUsageBelongsToTheIdAndKeyWhateverTheInterval(): void
    {
        $store = Stores::limiter('memory');
        $remaining = fn ($config, $key) => (new RateLimiterFactory($config + self::WINDOW, $store))
            ->create($key)->consume()->getRemainingTokens();

        self::assertSame(4, $remaining(['id' => 'a', 'interval' => '1 month'], 'b:c'));
        self::assertSame(3, $remaining(['id' => 'a', 'interval' => '27 days', 'lock_factory' => null], 'b:c'));
        self::assertSame(4, $remaining(['id' => 'a:b'], 'c'));
    }

    public function testOnlyANumberOrAnAddressIsStoredAsItIs(): void
    {
        $factory = new RateLimiterFactory(self::WINDOW, $store = Stores::limiter('shm'));
        foreach (['42', '2001:db8::1', 'ann@example.com'] as $key) {
            array_map(fn () => $factory->create($key)->consume(5), [1, 2]);
        }

        self::assertEqualsCanonicalizing(
            ['api:42', 'api:2001:db8::1', 'api:#' . substr(hash('sha256', 'ann@example.com'), 0, 32)],
            array_column(Probe::top($store), 'key'),
        );
    }

    #[TestWith(['1 minute', 60])]
    #[TestWith([' +15 Minutes', 900])]
    #[TestWith(['1 day 2 hours', 93_600])]
    #[TestWith(['2 weeks', 1_209_600])]
    public function testIntervals(string $interval, int $seconds): void
    {
        $factory = new RateLimiterFactory(['interval' => $interval] + self::WINDOW, (new FakeClock())->limiter());

        self::assertRetryIn($seconds, fn () => $factory->create()->consume(5));
    }

    #[TestWith([['id' => null], 'needs an "id"'])]
    #[TestWith([['policy' => 'leaky'], '"api": "policy" must be'])]
    #[TestWith([['limit' => '5'], '"limit" must be an integer'])]
    #[TestWith([['limit' => -1], '"api": '])]
    #[TestWith([['interval' => '60'], '"interval" must be a time'])]
    #[TestWith([['interval' => '15 mintues'], '"interval" must be a time'])]
    #[TestWith([['interval' => '2 years'], '400 days'])]
    #[TestWith([['intervall' => '1 hour'], 'no option "intervall"'])]
    #[TestWith([['policy' => 'token_bucket'], '"rate.interval" must be a time'])]
    #[TestWith([['rate' => ['amout' => 5]], 'no option "amout"'])]
    public function testAMistakeIsNamed(array $change, string $message): void
    {
        $this->expectException(\InvalidArgumentException::class);
        $this->expectExceptionMessage($message);
        new RateLimiterFactory($change + self::WINDOW, Stores::limiter('memory'));
    }

    public function testTheRetryTimeIsInUtc(): void
    {
        $zone = date_default_timezone_get();
        date_default_timezone_set('Asia/Tokyo');
        $limiter = (new RateLimiterFactory(self::WINDOW, Stores::limiter('memory')))->create();
        $times = array_map(fn ($tokens) => $limiter->consume($tokens)->getRetryAfter(), [0, 1, 4, 1]);
        date_default_timezone_set($zone);

        self::assertSame(array_fill(0, 4, '+00:00'), array_map(fn ($time) => $time->format('e'), $times));
    }

    public function testTheDocumentedUse(): void
    {
        $example = Docs::run('docs/symfony.md', 'Without the framework', [], ['shm://myapp' => Stores::dsn('shm')]);

        self::assertSame([49, 9], [$example['limit']->getRemainingTokens(), $example['quota']->getRemainingTokens()]);
    }

    /** @param callable(): RateLimit $call */
    private static function assertRetryIn(float $seconds, callable $call): void
    {
        $before = microtime(true);
        $from = $call()->getRetryAfter()->format('U.u') - $seconds;

        self::assertGreaterThanOrEqual($before - 0.001, $from);
        self::assertLessThanOrEqual(microtime(true) + 0.001, $from);
    }
}
