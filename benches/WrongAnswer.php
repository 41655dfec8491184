<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

final class WrongAnswer extends \RuntimeException
{
    public static function unless(mixed $expected, mixed $actual, string $what): void
    {
        if ($expected !== $actual) {
            throw new self("$what gave " . json_encode($actual) . ' where ' . json_encode($expected) . ' is right');
        }
    }
}
