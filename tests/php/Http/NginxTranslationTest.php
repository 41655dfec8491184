<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Internal\Matcher;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

/** The table under "Coming from nginx" in docs/middleware.md. */
final class NginxTranslationTest extends HttpTestCase
{
    /** Slower than the table's rate, so that a busy machine still delivers the requests within one turn. */
    #[TestWith(['', '"1/2s burst 1"', 1])]
    #[TestWith(['burst=3 nodelay', '"1/2s burst 4"', 4])]
    #[TestWith(['burst=2', '{"limit": "1/2s queue 2", "maxWait": 4}', 3])]
    public function testARuleAdmitsWhatLimitReqDoes(string $options, string $rule, int $admitted): void
    {
        $theirs = new NginxProxy(
            "limit_req zone=clients $options; limit_req_status 429; empty_gif;",
            'limit_req_zone $binary_remote_addr zone=clients:1m rate=30r/m;',
        );
        $script = '<?php require "' . Script::AUTOLOAD . '";' . <<<'PHP'
            $rules = RateLimiter\Rules::fromFile(getenv('RULES'));
            $middleware = new RateLimiter\Http\RateLimitMiddleware(new RateLimiter(getenv('DSN')), $rules);
            $request = GuzzleHttp\Psr7\ServerRequest::fromGlobals();
            http_response_code($middleware->process($request, new RateLimiter\Tests\Http\Handler())->getStatusCode());
            PHP;
        $env = ['DSN' => Stores::dsn('shm'), 'RULES' => TempDir::file('limits.json', "{\"default\": $rule}")];
        $ours = Nginx::serve(TempDir::file('index.php', $script), $env, workers: 12);

        $responses = HttpClient::parallel([...array_fill(0, 6, $theirs->url), ...array_fill(0, 6, $ours->url())]);
        foreach (array_chunk(array_column($responses, 'status'), 6) as $statuses) {
            self::assertEquals([200 => $admitted, 429 => 6 - $admitted], array_count_values($statuses));
        }
    }

    public function testTheTablesOwnFigures(): void
    {
        $page = file_get_contents(__DIR__ . '/../../../docs/middleware.md');
        preg_match_all('/^\|.*\| `(.*10\/second.*)` \| (\d+) pass/m', $page, $rows, PREG_SET_ORDER);

        self::assertCount(3, $rows);
        foreach ($rows as [, $rule, $expected]) {
            $matcher = new Matcher(['default' => json_decode($rule, true)], [], 'Via', 64, [], 'none', $rule, 1);
            // A replay takes its turn without sleeping for it.
            $denials = array_map(
                fn () => $matcher->match('GET', '/', [], '')->replay($this->limiter, null, 200, null),
                range(1, 25),
            );
            self::assertSame((int) $expected, 25 - count(array_filter($denials, array_filter(...))), $rule);
        }
    }
}
