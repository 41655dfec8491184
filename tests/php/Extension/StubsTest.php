<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Script;

final class StubsTest extends TestCase
{
    public function testTheStubsDeclareWhatTheExtensionDoes(): void
    {
        $script = new Script(<<<'PHP'
            $before = get_declared_classes();
            array_map(fn ($file) => require $file, $files);
            $declared = array_diff(get_declared_classes(), $before);
            return RateLimiter\Tests\Extension\Declarations::of($declared);
            PHP, ['files' => glob(__DIR__ . '/../../../stubs/*.php')], wrapper: Script::withoutExtension());

        $classes = (new \ReflectionExtension('ratelimiter'))->getClassNames();
        self::assertSame($script->result(), Declarations::of($classes));
    }

    public function testPhpShowsTheVersionOfTheCrate(): void
    {
        preg_match('/^version = "(.*)"/m', file_get_contents(__DIR__ . '/../../../Cargo.toml'), $crate);

        self::assertSame($crate[1], phpversion('ratelimiter'));
        self::assertStringContainsString($crate[1], Process::run([PHP_BINARY, '--ri', 'ratelimiter']));
    }
}
