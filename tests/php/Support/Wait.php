<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

final class Wait
{
    /** Polls until the condition gives something truthy, and returns that. */
    public static function until(callable $condition, string $what, float $seconds = 30): mixed
    {
        $deadline = hrtime(true) + $seconds * 1e9;
        while (!($result = $condition())) {
            if (hrtime(true) > $deadline) {
                throw new \RuntimeException("Waited $seconds s in vain for $what");
            }
            usleep(2_000);
        }

        return $result;
    }
}
