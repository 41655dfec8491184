<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Packaging;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\Wait;

final class DemoTest extends TestCase
{
    #[TestWith(['shm'])]
    #[TestWith(['redis'])]
    public function testEveryRunTurnsFrom200To429AndStops(string $store): void
    {
        // `make demo` has the system's libraries only.
        $env = ['LIBRARIES' => '', 'DSN' => $store === 'shm' ? '' : Stores::dsn($store)];
        $runs = [];
        foreach ([1, 2] as $_) {
            $output = Checkout::script('demo', env: $env);
            preg_match_all('/HTTP\S+ (\d+)/', $output, $statuses);
            $runs[] = implode(' ', $statuses[1]);
            preg_match('~http://(\S+)~', $output, $address);
            Wait::until(fn () => !Port::accepts("tcp://$address[1]"), 'the workers to stop');
        }

        self::assertMatchesRegularExpression('/^(200 )+429 200 200 200 429$/', $runs[0]);
        self::assertSame($runs[0], $runs[1]);
        self::assertStringContainsString('Retry-After: ', $output);
    }

    public function testARedisThatIsDownIsReported(): void
    {
        $demo = new Process([Checkout::ROOT . '/scripts/demo'], ['DSN' => 'redis://127.0.0.1:' . Port::free()]);

        self::assertSame(1, $demo->wait());
        self::assertStringContainsStringIgnoringCase('refused', $demo->errors());
    }
}
