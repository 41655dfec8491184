<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RateLimiter\Decision;
use RateLimiter\Tests\Support\FakeClock;

/** Runs tests/cases.json through the PHP interface. */
final class CasesTest extends TestCase
{
    public static function cases(): iterable
    {
        $groups = json_decode(file_get_contents(__DIR__ . '/../../cases.json'), true, flags: JSON_THROW_ON_ERROR);
        foreach (array_merge(...array_values(array_filter($groups, is_array(...)))) as $case) {
            yield $case['name'] => [$case];
        }
    }

    #[DataProvider('cases')]
    public function testCase(array $case): void
    {
        $clock = new FakeClock();
        $limiter = $clock->limiter();
        $charge = null;
        foreach ($case['steps'] as $number => $step) {
            $step += ['call' => 'consume', 'key' => 'k', 'limit' => $case['limit'] ?? null, 'cost' => 1];
            $clock->now = isset($step['at']) ? FakeClock::START + $step['at'] : $clock->now;
            $admitted = 0;
            for ($repeat = 0; $repeat < ($step['times'] ?? 1); $repeat++) {
                $clock->advance($repeat === 0 ? 0 : $step['every'] ?? 0);
                $decision = self::call($limiter, $step, $charge);
                $admitted += (int) ($decision->allowed ?? false);
                $charge = $step['call'] === 'consume' ? $decision : $charge;
            }
            foreach ($step['expect'] ?? [] as $field => $expected) {
                self::assertSame($expected, $field === 'admitted' ? $admitted : $decision->$field, "$number: $field");
            }
        }
    }

    private static function call(\RateLimiter $limiter, array $step, ?Decision $charge): mixed
    {
        ['call' => $call, 'key' => $key, 'limit' => $limit, 'cost' => $cost] = $step;

        return match ($call) {
            'consume', 'peek', 'adjust' => $limiter->$call($key, $limit, $cost),
            'consumeAll' => $limiter->consumeAll($limit, $cost),
            'reserve' => $limiter->reserve($key, $limit, $step['maxWait'], $cost),
            'block' => $limiter->block($key, $limit, $step['seconds']),
            'reset' => $limiter->reset($key, $limit),
            'settle' => $charge->settle($cost),
        };
    }
}
