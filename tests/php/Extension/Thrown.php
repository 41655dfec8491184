<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Assert;

final class Thrown
{
    /** Asserts that the call throws exactly that class, with the text in its message. */
    public static function assert(string $class, string $text, callable $call): \Throwable
    {
        try {
            $call();
        } catch (\Throwable $thrown) {
            Assert::assertSame($class, $thrown::class, $thrown->getMessage());
            Assert::assertStringContainsStringIgnoringCase($text, $thrown->getMessage());

            return $thrown;
        }
        Assert::fail("No $class was thrown.");
    }
}
