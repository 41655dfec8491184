<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Redis\Connectors\PredisConnector;
use Illuminate\Support\Facades\Artisan;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Redis;
use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\RequiresPhpExtension;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\ConfigurationException;
use RateLimiter\Tests\Support\Certificates;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\RedisSentinel;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;

/** An app that works on its Redis still works with this package, whichever limiter serves it. */
final class ServersTest extends LaravelTestCase
{
    /** Laravel writes with SETEX and INCRBY. */
    private const ONLY_READS_OURS = 'user default on nopass ~* +@all -set -setrange';

    private ?RedisServer $running = null;

    protected function tearDown(): void
    {
        $this->running = null;
        parent::tearDown();
    }

    /** REDIS_SERVER chooses the version. */
    public function testAPlainServer(): void
    {
        self::assertSame([], self::compare($this->config(new RedisServer())));
    }

    #[RequiresPhpExtension('redis')]
    public function testACacheOnADatabaseThatTheServerLacks(): void
    {
        $servers = [new RedisServer(['databases 1']), (new RedisCluster(shards: 1))->primaries[0]];
        foreach ($servers as $redis) {
            self::assertCount(1, self::compare($this->config($redis, ['database' => 1])));
        }
    }

    public function testOneEndpointThatChecksSlots(): void
    {
        self::assertLessThan(2, count(self::compare($this->config((new RedisCluster(shards: 1))->primaries[0]))));
    }

    #[TestWith(['user default on nopass ~* +@all -time'])]
    #[TestWith(['user default on nopass ~* +@all -evalsha'])]
    #[TestWith(['rename-command TIME ""'])]
    #[TestWith([self::ONLY_READS_OURS])]
    public function testAServerThatRefusesACommand(string $line): void
    {
        self::assertLessThan(2, count(self::compare($this->config(new RedisServer([$line])))));
    }

    public function testAnAuthorityThatPhpIniNames(): void
    {
        $tls = new Certificates();
        $config = $this->config($tls->server(['tls-auth-clients no']), ['scheme' => 'tls']);

        self::assertSame([], self::compare($config, ['openssl.cafile' => $tls->ca]));
    }

    public function testTlsThatIsNotVerified(): void
    {
        $ssl = ['verify_peer' => false, 'verify_peer_name' => false];
        $connection = ['scheme' => 'tls', 'ssl' => $ssl, 'context' => ['stream' => $ssl]];
        $redis = (new Certificates('DNS:other.test'))->server(['tls-auth-clients no']);

        self::assertSame([], self::compare($this->config($redis, $connection)));
    }

    public function testSentinelsWithAUser(): void
    {
        $servers = new RedisSentinel(sentinelPassword: 'secret');
        if (version_compare($servers->master->info('redis_version'), '6.2', '<')) {
            self::markTestSkipped('This Sentinel has no users.');
        }
        $servers->sentinel->call('ACL', 'SETUSER', 'shop', 'on', '>secret', '+@all');
        $connection = [
            "tcp://127.0.0.1:{$servers->sentinel->port}?username=shop&password=secret",
            'options' => ['replication' => 'sentinel', 'service' => 'main'],
        ];
        $config = App::onRedis($servers->master);
        $config['database']['redis'] = ['client' => 'predis', 'cache' => $connection, 'default' => $connection];

        self::assertSame([], self::compare($config));
    }

    public static function settingsThatOnlyLaravelCanUse(): array
    {
        return [
            'a prefix with {}' => [['cache' => ['prefix' => 'shop{}']], 'must not contain {}'],
            'a mistyped option' => [['ratelimiter' => ['options' => ['on_falure' => 'deny']]], 'on_falure'],
        ];
    }

    #[DataProvider('settingsThatOnlyLaravelCanUse')]
    public function testOneLineSaysWhyLaravelTookOver(array $changes, string $reason): void
    {
        $log = self::compare(array_replace_recursive($this->config(new RedisServer()), $changes));

        self::assertCount(1, $log);
        self::assertStringContainsString("WARNING: ratelimiter: Laravel's own limiter takes over", $log[0]);
        self::assertStringContainsString($reason, $log[0]);
    }

    public function testAPhpWithoutTheExtension(): void
    {
        $log = self::compare($this->config(new RedisServer()), wrapper: Script::withoutExtension());

        self::assertCount(1, $log);
        self::assertStringContainsString('has not loaded the extension', $log[0]);
    }

    public function testACustomClientIsLeftToLaravel(): void
    {
        $this->boot($this->config(RedisServer::shared()));
        Redis::extend(config('database.redis.client'), fn () => new PredisConnector());

        self::assertSame([1, 2], [RateLimiter::hit('key'), RateLimiter::hit('key')]);
        self::assertEquals(2, cache('key'));
        self::assertStringContainsString('custom client', implode(self::log(base_path())));
    }

    public function testTheExtensionIsTriedAgainEachMinute(): void
    {
        $redis = new RedisServer([self::ONLY_READS_OURS]);
        $path = App::create($this->config($redis));
        $isLaravels = function (int $seconds) use ($path) {
            array_map(fn ($file) => touch($file, time() - $seconds), glob("$path/storage/framework/cache/*"));
            App::boot($path);
            RateLimiter::hit($key = bin2hex(random_bytes(4)));

            return cache()->has($key);
        };

        self::assertSame([true, true], [$isLaravels(0), $isLaravels(60)]);
        Artisan::call('about', ['--only' => 'drivers']);
        self::assertStringContainsString("Laravel (the app's log says why)", Artisan::output());
        $redis->call('ACL', 'SETUSER', 'default', '+@all');
        self::assertSame([true, false, false], [$isLaravels(0), $isLaravels(60), $isLaravels(0)]);
        self::assertCount(1, self::log($path));
    }

    public function testLaravelCountsOurLimitsAsWindows(): void
    {
        $this->boot($this->config(new RedisServer([self::ONLY_READS_OURS])));
        RateLimiter::for('api', fn () => '9/minute; 1/20s burst 2');
        $this->route('/page', 'throttle:api');

        self::assertSame([200, 200, 429], $this->statuses(3, '/page'));
        self::assertEqualsWithDelta(40, $this->send('/page')->headers->get('Retry-After'), 10);
        self::assertSame([200], $this->statuses(1, '/page', ['HTTP_X_USER' => '1']));
    }

    public function testTheAppsOwnDsnFailsLoudly(): void
    {
        $redis = new RedisServer([self::ONLY_READS_OURS]);
        $this->boot(['ratelimiter' => ['dsn' => $redis->dsn()]] + $this->config($redis));

        $this->expectException(ConfigurationException::class);
        RateLimiter::hit('key');
    }

    public function testAMistakeInTheControllerIsNotTakenForTheConnections(): void
    {
        $this->boot($this->config(RedisServer::shared()));
        try {
            RateLimiter::attempt('key', 1, fn () => new \RateLimiter('reddis://'));
            self::fail('The exception was lost');
        } catch (ConfigurationException) {
            self::assertSame([], self::log(base_path()));
        }
    }

    private function config(RedisServer $redis, array $connection = []): array
    {
        $this->running = $redis;
        $config = App::onRedis($redis);
        $connection += $config['database']['redis']['cache'];
        $config['database']['redis'] = ['cache' => $connection, 'default' => $connection];

        return $config;
    }

    /** @return list<string> what the app with the package logged */
    private static function compare(array $config, array $ini = [], array $wrapper = []): array
    {
        foreach (['without' => false, 'with' => true] as $name => $installed) {
            $config['database']['redis']['options']['prefix'] = "$name:";
            $path = App::create($config, $installed);
            $code = 'return ' . Visit::class . '::everything($path);';
            $answers = (new Script($code, ['path' => $path], $ini, $wrapper))->result();
            self::assertSame(Visit::ANSWERS, $answers, "$name the package\n" . implode(self::log($path)));
        }

        return self::log($path);
    }

    private static function log(string $path): array
    {
        return is_file("$path/storage/logs/laravel.log") ? file("$path/storage/logs/laravel.log") : [];
    }
}
