<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RateLimiter\Limit;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

/** A long-running worker must not grow. */
final class ResourcesTest extends TestCase
{
    public static function workloads(): iterable
    {
        $loads = [
            'calls' => '$limiter->consume($i % 100, "100/second")',
            'objects' => '(new RateLimiter($dsn))->consume("k", "100/second")',
            'limit texts' => '$limiter->consume("k", "$i/second")',
            'prefixes' => '(new RateLimiter($dsn, ["prefix" => "$i"]))->peek("k", "100/second")',
            'permits' => '$limiter->acquire("k", 5)->release()',
            'abandoned permits' => '$limiter->acquire("k", 500, 0.001)',
            'results' => '[json_encode($d = $limiter->consumeAll(["a" => "9/ms", "b" => Limit::parse("9/ms as b")])),
                $d->headers("draft-10"), $d->violated(), $d->toArray(), $d->refund(), $limiter->stats(),
                $limiter->hit("k"), $limiter->consumeEach(["x$i" => "k"], "9/ms")]',
            'errors' => 'try { $limiter->consume("k", "$i/never"); } catch (ValueError) {}',
        ];
        yield 'a million calls on shm' => ['shm', $loads['calls'], 1_000_000];
        foreach (array_slice($loads, 1) as $name => $code) {
            yield "$name on shm" => ['shm', $code, 100_000];
        }
        yield 'a million calls on redis' => ['redis', '$limiter->consumeEach(range(1, 100), "1/second fixed")', 10_000];
        yield 'objects on redis' => ['redis', $loads['objects'], 100_000];
        yield 'prefixes on redis' => ['redis', $loads['prefixes'], 20_000];
        yield 'objects on memory' => ['memory', $loads['objects'], 100_000];
    }

    #[DataProvider('workloads')]
    public function testMemoryAndDescriptorsStayFlat(string $store, string $code, int $times): void
    {
        [$before, $after] = Script::run(<<<PHP
            use RateLimiter\Limit;

            \$limiter = new RateLimiter(\$dsn);
            for (\$i = 1; \$i <= \$times; \$i++) {
                $code;
                if (\$i === \$times / 5 || \$i === \$times) {
                    preg_match('/RssAnon:\s*(\d+)/', file_get_contents('/proc/self/status'), \$memory);
                    \$samples[] = [
                        'kilobytes' => \$memory[1],
                        'descriptors' => count(scandir('/proc/self/fd')),
                        'mappings' => substr_count(file_get_contents('/proc/self/maps'), '.v2'),
                    ];
                }
            }
            return \$samples;
            PHP, ['dsn' => Stores::dsn($store), 'times' => $times]);

        self::assertLessThan(1024, $after['kilobytes'] - $before['kilobytes']);
        self::assertSame($before['descriptors'], $after['descriptors']);
        self::assertSame($before['mappings'], $after['mappings']);
    }
}
