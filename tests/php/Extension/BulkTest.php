<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

/** `consumeEach` on many keys, or on long ones. */
final class BulkTest extends TestCase
{
    private const STATUS = <<<'PHP'
        $kilobytes = fn ($field) => (int) explode("$field:", file_get_contents('/proc/self/status'))[1];
        PHP;

    public static function tooLarge(): iterable
    {
        $long = 'str_repeat("k", 65_536)';
        $windows = implode('; ', array_map(fn ($hours) => "5/{$hours}h", range(1, 32)));

        yield 'many keys' => ['range(1, 600_000)', '5/hour', '128M', 'memory_limit'];
        yield 'long keys' => ["array_fill(0, 3_000, $long)", '5/hour', '128M', 'memory_limit'];
        yield 'many policies' => ['range(1, 100_000)', $windows, '128M', 'memory_limit'];
        yield 'one long key, often' => ["array_fill(0, 10_000, $long)", '5/hour', '-1', '256 MiB'];
        yield 'the most keys' => ['range(1, 10_000_001)', '5/hour', '-1', '10000000 keys'];
    }

    #[DataProvider('tooLarge')]
    public function testTooLargeACallTakesNothing(string $keys, string $limit, string $memory, string $why): void
    {
        [$message, $remaining, $growth] = Script::run(self::STATUS . <<<PHP
            [\$limiter, \$keys] = [new RateLimiter(\$dsn), $keys];
            \$before = \$kilobytes('VmHWM');
            try {
                \$limiter->consumeEach(\$keys, \$limit);
            } catch (ValueError \$error) {
                \$growth = \$kilobytes('VmHWM') - \$before;
                return [\$error->getMessage(), \$limiter->peek(\$keys[0], \$limit)->remaining, \$growth];
            }
            PHP, ['dsn' => Stores::dsn('shm'), 'limit' => $limit], ['memory_limit' => $memory]);

        self::assertStringContainsString($why, $message);
        self::assertSame(5, $remaining);
        self::assertLessThan(4096, $growth);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testACallThatFitsTakesLittleMemoryThatPhpDoesNotCount(string $store): void
    {
        [$count, $uncounted] = Script::run(self::STATUS . <<<'PHP'
            [$limiter, $keys] = [new RateLimiter($dsn), array_fill(0, 230_000, 'k')];
            $limiter->consume('k', '5/hour');
            $uncounted = fn () => $kilobytes('VmHWM') - memory_get_peak_usage(true) / 1024;
            $before = $uncounted();
            return [count($limiter->consumeEach($keys, '5/hour')), $uncounted() - $before];
            PHP, ['dsn' => Stores::dsn($store, ['timeout' => 10])], ['memory_limit' => '128M']);

        self::assertSame(230_000, $count);
        self::assertLessThan(8192, $uncounted);
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testOrderAndPlacesHoldAcrossBatches(string $store): void
    {
        $limiter = Stores::limiter($store, ['timeout' => 10]);
        foreach (['k' => 9_000, str_repeat('k', 65_536) => 150] as $key => $times) {
            $places = array_map(fn ($place) => $place % 2 ? "\xff$place" : -$place, range(1, $times));

            $decisions = $limiter->consumeEach(array_fill_keys($places, $key), "$times/day burst $times");

            self::assertSame($places, array_keys($decisions));
            self::assertSame(range($times - 1, 0), array_column($decisions, 'remaining'));
        }
    }

    public function testAFatalErrorInTheCallLeavesNothingInTheWorker(): void
    {
        // By PHP's count the decisions fit, but they cannot use the gaps between the strings.
        $app = '<?php ' . self::STATUS . <<<'PHP'
            if (isset($_GET['status'])) {
                exit("{$kilobytes('RssAnon')}");
            }
            $strings = array_map(fn ($number) => str_pad("$number", 3000), range(1, 9000));
            $strings = array_filter($strings, fn ($place) => $place % 3 === 0, ARRAY_FILTER_USE_KEY);
            $keys = array_fill(0, 20_000, str_repeat('k', 100));
            (new RateLimiter(getenv('DSN')))->consumeEach($keys, '1000000/day fixed');
            PHP;
        $dsn = Stores::dsn('shm');
        $ini = ['memory_limit' => '32M', 'display_errors' => '1', 'html_errors' => '0'];
        $pool = new FpmPool(['DSN' => $dsn], 1, $ini);
        $site = new Nginx(TempDir::file('index.php', $app), [$pool]);
        $kilobytesAfter = function (int $requests) use ($site) {
            for ($request = 0; $request < $requests; $request++) {
                $page = HttpClient::send($site->url('/'))->body;
                self::assertMatchesRegularExpression('/Allowed memory.* line 7/', $page);
            }

            return (int) HttpClient::send($site->url('/?status'))->body;
        };

        $before = $kilobytesAfter(10);

        self::assertGreaterThan(0, $before);
        self::assertLessThan(4096, $kilobytesAfter(30) - $before);
        $counter = (new \RateLimiter($dsn))->peek(str_repeat('k', 100), '1000000/day fixed');
        self::assertLessThan(1_000_000, $counter->remaining, 'The error must come after the call has begun');
    }
}
