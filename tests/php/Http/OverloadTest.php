<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Metrics;
use RateLimiter\Tests\Guard\Site;
use RateLimiter\Tests\Support\Apache;
use RateLimiter\Tests\Support\Arrival;
use RateLimiter\Tests\Support\BusySite;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\Traffic;

/** Four workers and requests of 50 ms, so a pool can serve 80 a second. */
final class OverloadTest extends HttpTestCase
{
    private const LOW = ['default' => ['priority' => 'low']];

    #[TestWith([false])]
    #[TestWith([true])]
    public function testOnlyLowPriorityIsShedAndItIsChargedNothing(bool $isGuarded): void
    {
        $site = new BusySite([
            '/low' => ['priority' => 'low', 'limit' => '1000/hour'],
            '/high' => ['priority' => 'high'],
            '/critical' => ['priority' => 'critical'],
        ], isGuarded: $isGuarded);
        $traffic = (new Traffic())->add('/low?sleep=50', 400, 0, 2);
        array_map(fn ($path) => $traffic->add("$path?sleep=50", 15, 0, 2), ['/high', '/critical', '/none']);
        $arrivals = $traffic->send($site->nginx, 30);

        foreach (['/high', '/critical', '/none'] as $path) {
            self::assertSame([200 => 15], self::counts($arrivals, $path));
        }
        [200 => $served, 503 => $shed] = self::counts($arrivals, '/low');
        self::assertGreaterThan(150, $shed);
        $limiter = new \RateLimiter($site->dsn);
        ['allowed' => $allowed, 'denied' => $denied, 'shed' => $counted] = $limiter->stats();
        self::assertSame([$served, 0, $shed], [$allowed, $denied, $counted]);
        self::assertStringContainsString("ratelimiter_shed_total $shed\n", Metrics::prometheus($limiter));

        $refusal = current(array_filter($arrivals, fn ($arrival) => $arrival->status === 503))->response;
        self::assertStringContainsString("Retry-After: 1\r\n", $refusal);
        self::assertStringContainsString('"detail":"The server is overloaded. Try again in 1 second."', $refusal);
        self::assertStringNotContainsString('RateLimit', $refusal);

        [$next] = (new Traffic())->add('/low', 1, 0.5, 0.5)->send($site->nginx, 30);
        self::assertStringContainsString('RateLimit-Remaining: ' . (999 - $served), $next->response);
    }

    public function testTheHighestPatternCountsAndThenTheDefaultAndAPlanChooses(): void
    {
        $site = new BusySite([
            '/a/*' => ['priority' => 'low'],
            '/a/b' => ['priority' => 'critical'],
            '/plan' => ['priority' => ['default' => 'Low', 'pro' => 'high']],
            'default' => ['priority' => 'high'],
        ]);
        $traffic = (new Traffic())->add('/a/c?sleep=50', 200, 0, 2)->add('/plan?plan=free&sleep=50', 200, 0, 2);
        array_map(fn ($path) => $traffic->add("{$path}sleep=50", 15, 0, 2), ['/a/b?', '/plan?plan=pro&', '/z?']);
        $arrivals = $traffic->send($site->nginx, 30);

        $isShed = fn ($path) => isset(self::counts($arrivals, $path)[503]);
        $paths = ['/a/c', '/plan?plan=free', '/a/b', '/plan?plan=pro', '/z'];
        self::assertSame([true, true, false, false, false], array_map($isShed, $paths));
    }

    public function testTheClientThatFloodsIsShedThoughRedisIsOut(): void
    {
        $dsn = Stores::withOptions('redis://127.0.0.1:' . Port::free());
        $site = new BusySite(['default' => ['priority' => 'normal', 'limit' => '9000/hour']], dsn: $dsn);
        $arrivals = (new Traffic())
            ->add('/flood?sleep=50', 400, 0, 2)
            ->add('/others?sleep=50', 40, 0, 2, range(1, 20))
            ->send($site->nginx, 30);

        self::assertSame([200 => 40], self::counts($arrivals, '/others'));
        self::assertGreaterThan(150, self::counts($arrivals, '/flood')[503]);
    }

    /** The first pool has a Unix socket, and the other a port. */
    #[TestWith(['/', '/other/'])]
    #[TestWith(['/other/', '/'])]
    public function testAnotherPoolOfTheMasterIsLeftAlone(string $flooded, string $calm): void
    {
        $site = new BusySite(self::LOW, ...BusySite::otherPool(4));
        $traffic = (new Traffic())->add("{$flooded}flood?sleep=50", 400, 0, 2);
        $arrivals = $traffic->add("{$calm}burst?sleep=50", 20, 1.5, 1.5)->send($site->nginx, 30);

        self::assertGreaterThan(150, self::counts($arrivals, "{$flooded}flood")[503]);
        self::assertSame([200 => 20], self::counts($arrivals, "{$calm}burst"));
    }

    public function testABurstShedsNothingEvenSoonAfterAnOverload(): void
    {
        $site = new BusySite(self::LOW);
        $flood = (new Traffic())->add('/?sleep=50', 300, 0, 1.2)->send($site->nginx, 30);
        $burst = (new Traffic())->add('/?sleep=50', 24, 0.5, 0.5)->send($site->nginx, 30);

        self::assertArrayHasKey(503, self::counts($flood, '/'));
        self::assertSame([200 => 24], self::counts($burst, '/'));
    }

    public function testApacheSheds(): void
    {
        $folder = Site::openFolder();
        copy(__DIR__ . '/overloaded.php', "$folder/index.php");
        file_put_contents("$folder/limits.json", '{"/low": {"priority": "low"}, "/high": {"priority": "high"}}');
        $ini = ['ratelimiter.rules' => "$folder/limits.json", 'ratelimiter.dsn' => Site::dsn('shm')];
        $apache = new Apache("$folder/index.php", $ini);
        $url = fn ($at) => "http://127.0.0.1:$apache->port/" . ($at % 10 === 0 ? 'high' : 'low') . '?sleep=50';
        $statuses = array_column(HttpClient::parallel(array_map($url, range(0, 199)), 200), 'status');

        self::assertSame(array_fill(0, 20, 200), array_column(array_chunk($statuses, 10), 0));
        self::assertGreaterThan(60, array_count_values($statuses)[503]);
    }

    public function testALongLivedWorkerSaysOnceThatItCannotShed(): void
    {
        $script = new Script(<<<'PHP'
            $middleware = new RateLimiter\Http\RateLimitMiddleware(new RateLimiter('memory://'), $rules);
            $request = new Nyholm\Psr7\ServerRequest('GET', '/');
            $send = fn () => $middleware->process($request, new RateLimiter\Tests\Http\Handler())->getStatusCode();
            return [$send(), $send()];
            PHP, ['rules' => self::LOW]);

        self::assertSame([200, 200], $script->result());
        self::assertSame(1, substr_count($script->process->errors(), 'priority sheds nothing here'));
    }

    public function testABacklogBehindKeptConnectionsShedsNothingAndThatIsSaidOnce(): void
    {
        // nginx keeps a connection to each worker, so those that it opens beyond them wait for nobody.
        $address = '127.0.0.1:' . Port::free();
        $site = new BusySite(self::LOW, workers: 2, pool: "listen = $address", server: "
            location /kept {
                fastcgi_pass kept;
                fastcgi_keep_conn on;
                fastcgi_param SCRIPT_FILENAME " . __DIR__ . "/overloaded.php;
                fastcgi_param REQUEST_METHOD GET;
                fastcgi_param REQUEST_URI /;
                fastcgi_param QUERY_STRING sleep=50;
            }", http: "upstream kept { server $address; keepalive 8; }");
        $traffic = (new Traffic())->add('/kept', 50, 0, 0)->add('/kept', 20, 0.5, 2);
        $counts = self::counts($traffic->send($site->nginx, 3), '/kept');

        self::assertArrayHasKey(200, $counts);
        self::assertArrayNotHasKey(503, $counts);
        self::assertSame(1, substr_count($site->pool->log(), 'priority cannot shed while'));
    }

    #[TestWith(['urgent', 'priority: expected "low", "normal", "high" or "critical"'])]
    #[TestWith([1, 'priority: expected "low"'])]
    #[TestWith([['pro' => 'high'], 'priority: a map of plans needs "default"'])]
    public function testAWrongPriorityIsNamed(mixed $priority, string $message): void
    {
        $this->expectExceptionMessage($message);
        $this->middleware(['/a' => ['priority' => $priority]]);
    }

    /** @param list<Arrival> $arrivals */
    private static function counts(array $arrivals, string $path): array
    {
        $ofPath = array_filter($arrivals, fn ($arrival) => str_starts_with($arrival->path, $path));

        return array_count_values(array_column($ofPath, 'status'));
    }
}
