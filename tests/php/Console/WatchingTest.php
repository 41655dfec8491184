<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Console;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Exception;
use RateLimiter\Internal\Probe;
use RateLimiter\Metrics;
use RateLimiter\Rules;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

final class WatchingTest extends TestCase
{
    #[DataProviderExternal(Stores::class, 'real')]
    public function testTopListsRulesAndClientsMostDeniedFirst(string $store): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn($store));
        $rules = new Rules(['/api/*' => '1/hour']);
        foreach (['user:1' => 3, '192.0.2.1' => 6, 'user:2' => 1] as $client => $hits) {
            array_map(fn () => $limiter->consumeAll($rules->limitsFor('GET', '/api', $client)), range(1, $hits));
        }
        $limiter->consume('job', '0/hour');

        $top = Run::on($dsn, 'top', '--json')->json()['top'];

        self::assertSame(
            [[5, '/api/*', 'ip:192.0.2.1'], [2, '/api/*', 'user:1'], [1, null, 'job']],
            array_map(fn ($row) => [$row['denied'], $row['rule'], $row['client']], $top),
        );
        self::assertStringEndsWith(
            "DENIED  RULE    CLIENT        LIMIT\n5       /api/*  ip:192.0.2.1  1/hour\n",
            Run::on($dsn, 'top', '--rows=1')->output,
        );
    }

    public function testTopIsLiveOnATerminal(): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));
        $limiter->consume('quiet', '1/hour');
        $top = Run::start(['top', '--ansi', '--dsn', $dsn]);
        $top->awaitOutput("\e[2JNo denials");

        $limiter->consume('noisy', '0/hour');
        $top->awaitOutput('noisy');

        self::assertTrue($top->isRunning());
    }

    public function testLiveTopEndsWithItsReader(): void
    {
        (new \RateLimiter($dsn = Stores::dsn('shm')))->consume('a', '1/hour');

        $script = '"$0" "$1" top --json --every 0.01 | head -n 2';
        $output = Process::run(['sh', '-c', $script, PHP_BINARY, Run::PROGRAM], ['RATELIMITER_DSN' => $dsn], null, 30);

        self::assertSame(str_repeat("{\"top\":[]}\n", 2), $output);
    }

    public function testAKeyStaysText(): void
    {
        $key = "é\e]0;x\x07\r\n<error>\\<b>\u{9b}\u{202e}";
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));
        $limiter->consume("$key\xff", '0/hour');

        foreach ([['top', '--once'], ['peek', "$key\xff", '0/hour'], ['reset', "$key\xff", '0/hour']] as $arguments) {
            self::assertStringContainsString(
                'é\u{1b}]0;x\u{7}\u{d}\u{a}<error>\<b>\u{9b}\u{202e}?',
                Run::on($dsn, '--ansi', ...$arguments)->output,
            );
        }
        $json = Run::on($dsn, 'top', '--json', '--ansi');
        self::assertSame("$key\u{fffd}", $json->json()['top'][0]['key']);
        self::assertMatchesRegularExpression('/\A[ -~]+\n\z/', $json->output);
        self::assertStringNotContainsString("\e", Run::on($dsn, 'top', "--$key")->errors);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testStatsAreTheAppsInEveryFormat(string $store): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn($store));
        array_map(fn () => $limiter->consume('a', '2/hour'), range(1, 5));
        $trips = $limiter->stats()['round_trips'];

        $json = Run::on($dsn, 'stats', '--json')->json();
        self::assertSame([2, 3, $trips], [$json['allowed'], $json['denied'], $json['round_trips']]);
        self::assertSame(Probe::path($limiter), $json['memory']['path']);
        self::assertMatchesRegularExpression('/^allowed +2\ndenied +3$/m', Run::on($dsn, 'stats')->output);

        $text = Run::on($dsn, 'stats', '--prometheus')->output;
        self::assertStringContainsString("\nratelimiter_decisions_total{result=\"denied\"} 3\n", $text);
        self::assertStringContainsString("\nratelimiter_round_trip_seconds_bucket{le=\"+Inf\"} $trips\n", $text);
        self::assertStringContainsString("\nratelimiter_round_trip_seconds_count $trips\n", $text);
    }

    public function testStoresShareFamiliesUnderEscapedLabels(): void
    {
        $text = Metrics::prometheus(["a\"} 1\n\\" => Stores::limiter('shm'), 7 => Stores::limiter('memory')]);

        self::assertStringContainsString(<<<'TEXT'
            # TYPE ratelimiter_errors_total counter
            ratelimiter_errors_total{store="a\"} 1\n\\"} 0
            ratelimiter_errors_total{store="7"} 0
            #
            TEXT, $text);
        $this->expectException(\ValueError::class);
        Metrics::prometheus(["\xff" => Stores::limiter('memory')]);
    }

    public function testUnusableMemoryIsAnErrorAndNotZeros(): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('redis'));
        $limiter->consume('a', '1/hour');
        chmod(Probe::path($limiter), 0666);

        $stats = Run::on($dsn, 'stats');
        self::assertSame([2, ''], [$stats->status, $stats->output]);
        self::assertStringContainsString('open to other users', $stats->errors);
        self::assertTrue(Script::run(
            'try { RateLimiter\Metrics::prometheus(new RateLimiter($dsn)); }
             catch (Throwable $error) { return $error instanceof $class; }',
            ['dsn' => $dsn, 'class' => Exception::class],
        ));
    }

    public function testTheMetricsRouteOfTheDocs(): void
    {
        $page = Docs::file('docs/operations.md', 'Prometheus');
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));
        $limiter->consume('a', '1/hour');
        $nginx = Nginx::serve($page, ['RATELIMITER_DSN' => $dsn], workers: 1);

        $response = HttpClient::send($nginx->url('/metrics'));

        self::assertSame(Metrics::CONTENT_TYPE, $response->headers['content-type']);
        self::assertStringContainsString('ratelimiter_decisions_total{result="allowed"} 1', $response->body);
    }
}
