<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\TestCase;
use RateLimiter\Decision;
use RateLimiter\Tests\Support\FakeClock;
use RateLimiter\Tests\Support\Stores;

final class DecisionTest extends TestCase
{
    private const DENIAL = [
        'allowed' => false,
        'limit' => 2,
        'remaining' => 0,
        'retryAfter' => 50,
        'reset' => 50,
        'delay' => 49.5,
        'degraded' => false,
    ];

    public function testItIsShownWhole(): void
    {
        $denial = self::denial();
        ob_start();
        var_dump($denial);
        preg_match_all('/\["(\w+)"\]=>/', ob_get_clean(), $dumped);

        self::assertSame(array_keys(self::DENIAL), $dumped[1]);
        self::assertSame(self::DENIAL, get_object_vars($denial));
        self::assertSame(self::DENIAL, json_decode(json_encode($denial), true));
        self::assertSame(['allowed' => false, 'remaining' => 0, 'reset' => 50, 'retryAfter' => 50], $denial->toArray());
    }

    public function testAnEndlessDelayIsNullInJson(): void
    {
        $never = Stores::limiter('memory')->consume('k', '0/minute');

        self::assertNull(json_decode(json_encode($never, JSON_THROW_ON_ERROR))->delay);
    }

    public function testItIsReadOnly(): void
    {
        $denial = self::denial();

        Thrown::assert(\Error::class, 'readonly', fn () => $denial->allowed = true);
        Thrown::assert(\Error::class, 'readonly', fn () => $denial->remaining++);
        Thrown::assert(\Error::class, 'dynamic', fn () => $denial->extra = 1);
        Thrown::assert(\Error::class, 'readonly', function () use ($denial) {
            unset($denial->allowed);
        });
        Thrown::assert(\Error::class, 'Decision', fn () => new Decision());
        self::assertSame(self::DENIAL, get_object_vars($denial));
    }

    public function testACopyCannotRefundAgain(): void
    {
        $charge = Stores::limiter('memory')->consume('k', '5/hour');

        Thrown::assert(\Error::class, 'clone', fn () => clone $charge);
        Thrown::assert(\Exception::class, 'serializ', fn () => serialize($charge));
    }

    public function testItSettlesAfterItsLimiterIsGone(): void
    {
        $dsn = Stores::dsn('shm');
        $charge = (new \RateLimiter($dsn))->consume('k', '5/hour', 4);

        self::assertTrue($charge->settle(1));
        self::assertSame(4, (new \RateLimiter($dsn))->peek('k', '5/hour')->remaining);
    }

    public function testViolatedNamesTheLimitsThatDenied(): void
    {
        $limiter = Stores::limiter('memory');
        $limit = '1/minute as burst; 1/hour; 9/day';

        self::assertSame([], $limiter->consume('k', $limit)->violated());
        self::assertSame(['burst', '1/hour'], $limiter->consume('k', $limit)->violated());
    }

    public function testHeaders(): void
    {
        $denial = self::denial();
        $retry = ['Retry-After' => '50'];

        self::assertEquals(
            ['RateLimit-Limit' => '2', 'RateLimit-Remaining' => '0', 'RateLimit-Reset' => '50'] + $retry,
            $denial->headers(),
        );
        self::assertEquals(
            ['X-RateLimit-Limit' => '2', 'X-RateLimit-Remaining' => '0', 'X-RateLimit-Reset' => '1798761660'] + $retry,
            $denial->headers('x-ratelimit'),
        );
        self::assertEquals(
            ['RateLimit-Policy' => '"burst";q=2;w=60', 'RateLimit' => '"burst";r=0;t=50'] + $retry,
            $denial->headers('draft-10'),
        );
        self::assertSame($retry, $denial->headers('none'));
        Thrown::assert(\ValueError::class, 'draft-10', fn () => $denial->headers('ietf'));
    }

    private static function denial(): Decision
    {
        $clock = new FakeClock();
        $limiter = $clock->limiter();
        $limiter->consume('k', '2/minute as burst', 2);
        $clock->advance(10.5);

        return $limiter->consume('k', '2/minute as burst');
    }
}
