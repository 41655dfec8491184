<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\TempDir;

/** An object made with more or fewer properties than its class declares would corrupt PHP's heap. */
final class PropertyCountTest extends TestCase
{
    #[TestWith(['object(%s, Pair)'])]
    #[TestWith(['build(Pair, |_| Ok::<_, ()>(%s))'])]
    #[TestWith(['construct(&Zval::new(), %s, Pair)'])]
    public function testOnlyTheDeclaredNumberCompiles(string $call): void
    {
        $errors = fn (int $count) => self::compile(sprintf($call, "[(); $count].map(|()| Zval::new())"));

        self::assertSame('', $errors(2));
        self::assertStringContainsString('one value for each declared property', $errors(1));
        self::assertStringContainsString('one value for each declared property', $errors(3));
    }

    /** Gives the compiler's errors for a call on a class of two properties. */
    private static function compile(string $call): string
    {
        $dependencies = dirname(getenv('EXTENSION')) . '/deps';
        $builds = glob("$dependencies/libext_php_rs-*.rlib") ?: self::markTestSkipped('It needs the build folder');
        usort($builds, fn ($a, $b) => filemtime($b) <=> filemtime($a));
        $zend = dirname(__DIR__, 3) . '/src/php/zend';
        $file = TempDir::file('pair.rs', <<<RUST
            #[path = "$zend/engine.rs"] mod engine;
            #[path = "$zend/object.rs"] mod object;
            #[path = "$zend/value.rs"] mod value;
            use {ext_php_rs::types::Zval, object::*, value::Type};

            struct Pair;
            impl Payload for Pair {
                const PROPERTIES: &[Property] = &[("a", Type::INT, 1), ("b", Type::INT, 1)];
                fn class() -> &'static Class<Self> {
                    static CLASS: Class<Pair> = Class::new();
                    &CLASS
                }
            }
            pub fn make() {
                Pair::class().$call;
            }
            RUST);
        $command = [
            'rustc', '--edition=2024', '--crate-type=lib', '-Awarnings', $file, '--out-dir', dirname($file),
            '-L', $dependencies, '--extern', "ext_php_rs=$builds[0]",
        ];

        return (string) shell_exec(implode(' ', array_map('escapeshellarg', $command)) . ' 2>&1');
    }
}
