<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Guard;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Console\Run;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\TempDir;

/** Where the settings hold, and what they show. */
final class SettingsTest extends TestCase
{
    #[DataProviderExternal(Site::class, 'servers')]
    public function testAScriptFindsNoPasswordAndTheGuardStillHasIt(string $server): void
    {
        $redis = new RedisServer();
        $redis->call('ACL', 'SETUSER', 'guard', 'on', '>s3cret', '~*', '+@all');
        $dsn = "redis://guard:s3cret@127.0.0.1:$redis->port?timeout=10&shm_dir=" . Site::openFolder();
        $config = [
            'fpm' => "php_admin_value[ratelimiter.dsn] = \"$dsn\"",
            'apache' => "php_admin_value ratelimiter.dsn $dsn",
        ];
        $inPhpIni = isset($config[$server]) ? 'redis://127.0.0.1:1?password=s3cret' : $dsn;
        $site = new Site($server, ['/*' => '9/hour'], ['ratelimiter.dsn' => $inPhpIni], $config[$server] ?? '');

        foreach (range(8, 0) as $remaining) {
            $page = $site->send('/?do=settings');
            self::assertSame("$remaining", $page->headers['ratelimit-remaining']);
            self::assertStringContainsString("redis://***@127.0.0.1:$redis->port", $page->body);
            self::assertStringNotContainsString('s3cret', $page->body);
        }
        self::assertGreaterThan(0, $redis->call('DBSIZE'));
        self::assertSame([], preg_grep('/dsn is wrong/', $site->logged()));
    }

    public function testACommandIsNeverGuardedAndShowsNoPassword(): void
    {
        $rules = Run::rules(['default' => '0/hour']);
        $php = [PHP_BINARY, "-dratelimiter.rules=$rules", '-dratelimiter.dsn="redis://:s3cret@127.0.0.1"'];
        $asIfServed = ['REQUEST_METHOD' => 'GET', 'REQUEST_URI' => '/'];

        self::assertSame('ran', Process::run([...$php, TempDir::file('script.php', 'ran')], $asIfServed));
        self::assertStringContainsString('ratelimiter.dsn => redis://***@127.0.0.1 =>', Process::run([...$php, '-i']));
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testEachRulesFileHasItsOwnMemoryByDefault(string $server): void
    {
        [$one, $two] = array_map(fn () => new Site($server, ['/*' => '1/hour'], ['ratelimiter.dsn' => '']), [1, 2]);

        self::assertSame([200, 429, 200], [...$one->statuses('/', '/'), ...$two->statuses('/')]);
    }

    public function testCheckNamesTheDefaultStore(): void
    {
        $site = new Site('built-in', ['/*' => '1/hour'], ['ratelimiter.dsn' => '']);
        $roundabout = preg_replace('~/([^/]+)/[^/]+$~', '/$1/..$0', $site->rulesFile);
        $dsn = (new Run(['check', $roundabout, '--json']))->json()['default_dsn'];
        $site->send();

        Run::on($dsn, 'reset', '127.0.0.1', '--rules', $site->rulesFile, '--name', 'guard');

        self::assertSame([200, 429], $site->statuses('/', '/'));
    }

    public function testOnePoolCanBeGuardedButNotItsPingPage(): void
    {
        $rules = Run::rules(['default' => '0/hour']);
        $config = "php_admin_value[ratelimiter.rules] = $rules\nping.path = /ping.php";
        $site = new Site('fpm', null, ['ratelimiter.rules' => ''], $config);
        $ping = new Nginx(TempDir::file('ping.php', ''), $site->server->pools);

        self::assertSame([429], $site->statuses('/'));
        self::assertSame('pong', file_get_contents($ping->url()));
    }

    public function testAnApacheWorkerFollowsEachRequestsSettings(): void
    {
        $config = "<Location /open.php>\nphp_admin_value ratelimiter.rules off\n</Location>";
        $site = new Site('apache', ['default' => '0/hour'], config: $config);
        file_put_contents("$site->folder/open.php", 'open');

        foreach (range(1, 6) as $_) {
            self::assertSame([429, 200], $site->statuses('/', '/open.php'));
        }
    }

    #[TestWith(['fpm'])]
    #[TestWith(['apache'])]
    public function testAReloadKeepsTheGuardAndItsCounts(string $server): void
    {
        $site = new Site($server, ['/*' => '2/hour']);
        $site->send();

        ($site->server->pools[0] ?? $site->server)->reload();

        self::assertSame([200, 429], $site->statuses('/', '/'));
    }

    public function testPreloadingIsNoRequest(): void
    {
        $site = new Site('fpm', ['default' => '1/hour'], [
            'opcache.preload' => TempDir::file('preload.php', '<?php function preloaded() {}'),
            'opcache.preload_user' => posix_getpwuid(posix_geteuid())['name'],
        ]);

        self::assertSame([200, 429], $site->statuses('/', '/'));
    }
}
