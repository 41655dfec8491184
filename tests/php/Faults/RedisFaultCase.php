<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\TestCase;
use RateLimiter\ConfigurationException;
use RateLimiter\Decision;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

abstract class RedisFaultCase extends TestCase
{
    /** For tests that wait for a deadline. */
    protected const BRISK = ['timeout' => 0.5, 'connect_timeout' => 0.5];
    /** For tests in which nothing may time out. */
    protected const PATIENT = ['timeout' => 20, 'connect_timeout' => 20];
    /** Both BRISK times, and slack for a busy machine. */
    protected const LONGEST_CALL = 2.5;
    protected const RECOVERY = 2.0;
    protected const ROOMY = '1000000/day fixed unaligned';

    protected string $logFile;

    protected function setUp(): void
    {
        $this->logFile = TempDir::file('error.log', '');
        ini_set('error_log', $this->logFile);
    }

    protected function tearDown(): void
    {
        ini_restore('error_log');
    }

    /** @return list<string> `started` or `ended` for each line about an outage */
    protected function outageLines(): array
    {
        preg_match_all('/ratelimiter: outage (\w+)/', file_get_contents($this->logFile), $matches);

        return $matches[1];
    }

    protected static function assertDegradesInTime(\RateLimiter $limiter, string $key = 'key'): void
    {
        $start = microtime(true);
        self::assertTrue($limiter->consume($key, self::ROOMY)->degraded);
        self::assertLessThan(self::LONGEST_CALL, microtime(true) - $start);
    }

    protected static function assertRecovers(\RateLimiter $limiter, string $key = 'key'): void
    {
        $start = microtime(true);
        Wait::until(fn () => !$limiter->consume($key, self::ROOMY)->degraded, 'normal service');
        self::assertLessThan(self::RECOVERY, microtime(true) - $start);
    }

    /** The store itself admitted the hit, and has that much left. */
    protected static function assertAdmitted(int $remaining, Decision $decision): void
    {
        self::assertSame(
            ['degraded' => false, 'allowed' => true, 'remaining' => $remaining],
            ['degraded' => $decision->degraded, 'allowed' => $decision->allowed, 'remaining' => $decision->remaining],
        );
    }

    /** Every call throws, not only those before a breaker could open. */
    protected function assertMisconfigured(string $cause, string $dsn, array $options = []): ConfigurationException
    {
        $limiter = new \RateLimiter($dsn, $options + self::PATIENT);
        for ($call = 0; $call < 3; $call++) {
            try {
                $limiter->consume('key', self::ROOMY);
                self::fail("Nothing was thrown for: $cause\n" . file_get_contents($this->logFile));
            } catch (ConfigurationException $error) {
                self::assertStringContainsString($cause, $error->getMessage());
            }
        }
        self::assertSame([], $this->outageLines());

        return $error;
    }
}
