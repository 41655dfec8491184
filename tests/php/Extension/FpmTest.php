<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

final class FpmTest extends TestCase
{
    private const APP = <<<'PHP'
        <?php
        $limiter = new RateLimiter(getenv('DSN'));
        if (isset($_GET['permit'])) {
            http_response_code($limiter->acquire('k', 1, 3600) ? 200 : 429);
            match ($_GET['permit']) {
                'exit' => exit,
                'throw' => throw new Exception(),
                'fatal' => str_repeat('x', 1 << 40),
                'return' => null,
            };
        } else {
            http_response_code($limiter->consume('k', $_GET['limit'])->allowed ? 200 : 429);
        }
        PHP;

    public static function limits(): iterable
    {
        return Algorithms::on(Stores::real(), Algorithms::limits(150));
    }

    #[DataProvider('limits')]
    public function testTwoPoolsAdmitExactlyTheLimit(string $store, string $limit): void
    {
        $dsn = Stores::dsn($store, ['timeout' => 10]);
        // On Redis the second pool is another host, with shared memory of its own.
        $second = $store === 'shm' ? $dsn : "$dsn&shm_dir=" . TempDir::create();
        $site = self::serve([$dsn, $second]);

        self::assertSame([200 => 150, 429 => 250], HttpClient::statuses(self::url($site, $limit), 400));
    }

    public function testSharedMemoryOutlivesAReloadAndIsSeenFromTheCommandLine(): void
    {
        $dsn = Stores::dsn('shm', ['timeout' => 10]);
        $site = self::serve([$dsn]);
        HttpClient::statuses(self::url($site, '10/hour'), 6);
        $site->pools[0]->reload();

        self::assertSame(3, (new \RateLimiter($dsn))->consume('k', '10/hour')->remaining);
        self::assertSame([200 => 3, 429 => 7], HttpClient::statuses(self::url($site, '10/hour'), 10));
    }

    public function testARequestOpensNoConnectionAndMakesOneRoundTrip(): void
    {
        $redis = new RedisServer();
        $site = self::serve([$redis->dsn(['timeout' => 10])], workers: 1);
        $url = self::url($site, '1000/hour; 5000/day');
        HttpClient::send($url);
        $connections = $redis->info('total_connections_received');

        self::assertSame(100, $redis->readsDuring(fn () => HttpClient::statuses($url, 100)));
        self::assertSame($connections, $redis->info('total_connections_received'));
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testAPermitEndsWithItsRequestHoweverThatEnds(string $store): void
    {
        $site = self::serve([Stores::dsn($store)], workers: 1);

        foreach (['return', 'exit', 'throw', 'fatal'] as $ending) {
            HttpClient::send($site->url("/?permit=$ending"));
            self::assertSame(200, HttpClient::send($site->url('/?permit=return'))->status, $ending);
        }
        self::assertStringNotContainsString('exited on signal', $site->pools[0]->log());
    }

    private static function serve(array $dsns, int $workers = 4): Nginx
    {
        $pools = array_map(fn ($dsn) => new FpmPool(['DSN' => $dsn], $workers), $dsns);

        return new Nginx(TempDir::file('index.php', self::APP), $pools);
    }

    private static function url(Nginx $site, string $limit): string
    {
        return $site->url('/?limit=' . urlencode($limit));
    }
}
