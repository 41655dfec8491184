<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use Nyholm\Psr7\Response;
use Nyholm\Psr7\ServerRequest;
use PHPUnit\Framework\TestCase;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\RequestHandlerInterface;
use RateLimiter;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\TempDir;

/** The examples of the README and of the pages on the extension itself. */
final class ManualTest extends TestCase
{
    public function testTheFirstExampleAnswers429ToTheHundredAndFirstRequest(): void
    {
        $code = Docs::code('README.md', 'ratelimiter', ['shm://myapp' => 'shm://' . TempDir::create() . '/myapp']);

        $statuses = Script::run('$id = 7; $seen = []; foreach (range(1, 101) as $_) { ' . $code
            . ' $seen[] = http_response_code(); } return array_slice($seen, -2);');

        self::assertSame([false, 429], $statuses);
    }

    public function testTheMiddlewareExampleLimitsLogins(): void
    {
        $app = new class () implements RequestHandlerInterface {
            public $middleware;

            public function add($middleware): void
            {
                $this->middleware = $middleware;
            }

            public function handle(ServerRequestInterface $request): ResponseInterface
            {
                return new Response();
            }
        };
        Docs::run('README.md', 'In a framework', ['app' => $app, 'limiter' => new RateLimiter('memory://')]);
        $login = new ServerRequest('POST', '/login', serverParams: ['REMOTE_ADDR' => '203.0.113.7']);

        $statuses = array_map(fn () => $app->middleware->process($login, $app)->getStatusCode(), range(1, 6));

        self::assertSame([200, 200, 200, 200, 200, 429], $statuses);
    }

    public function testTheApiExamples(): void
    {
        $limiter = new RateLimiter('memory://', ['clock' => fn () => 1_800_000_000]);
        $run = fn ($heading) => Docs::run('docs/api.md', $heading, ['limiter' => $limiter, 'id' => 7]);

        self::assertSame('20/second burst 50 penalty 1m; 5/15m penalty 1m', $run('Limits')['output']);
        ['raised' => $raised, 'hourly' => $hourly] = $run('Counters');
        self::assertSame([198, 99], [$raised->remaining, $hourly->remaining]);
        self::assertSame(4_880_000, $run('Several keys')['decision']->byKey()['bytes:7']->remaining);
        self::assertSame([true, true, false], array_column($run('Many keys')['decisions'], 'allowed'));
        ['first' => $first, 'second' => $second, 'third' => $third] = $run('Waiting');
        self::assertSame([true, true, false], array_column([$first, $second, $third], 'allowed'));
        self::assertSame([0.0, 60.0], [$first->delay, $second->delay]);
        self::assertSame(99, $run('Shorthands')['remaining']);
        self::assertTrue($run('Settling')['decision']->allowed);
        self::assertSame(750, $limiter->peek('tokens', '1000/minute')->remaining);
        self::assertFalse($run('Permits')['permit']->renew());
    }

    public function testRedisCliFindsAndReadsACounter(): void
    {
        $server = new RedisServer();
        $limiter = new RateLimiter("redis://127.0.0.1:$server->port", ['shm_dir' => TempDir::create()]);
        $limiter->consume('user:42', '100/hour fixed', 3);
        preg_match_all('/^redis-cli (.*)$/m', file_get_contents(__DIR__ . '/../../../docs/stored-formats.md'), $found);

        [$keys, $fields] = array_map(fn ($line) => shell_exec("redis-cli -p $server->port $line"), $found[1]);

        self::assertSame("rate_limit:{user:42}:f:1h\n", $keys);
        [$version, , $blocked, , $used, $end, $expires, $length] = array_map('intval', explode("\n", $fields));
        self::assertSame([1, 0, 3, 50], [$version, $blocked, $used, $length]);
        self::assertSame([0, $end], [$end % 3_600_000_000, $expires * 1000]);
    }
}
