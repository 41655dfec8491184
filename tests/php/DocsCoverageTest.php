<?php

declare(strict_types=1);

namespace RateLimiter\Tests;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\FpmPool;

/** Looks at what the other tests ran, so it passes only at the end of the whole suite. */
final class DocsCoverageTest extends TestCase
{
    public function testEveryExampleWasRunByATest(): void
    {
        if (FpmPool::program() === null) {
            self::markTestSkipped('Some examples need FPM.');
        }

        self::assertSame([], Docs::untested());
    }
}
