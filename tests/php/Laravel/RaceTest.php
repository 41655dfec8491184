<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

final class RaceTest extends TestCase
{
    public function testParallelRequestsOnTwoPoolsGetExactlyTheLimit(): void
    {
        $path = App::create(App::onRedis(RedisServer::shared()));
        $nginx = Nginx::serve(App::FRONT_CONTROLLER, ['APP_PATH' => $path, 'APP_LIMIT' => '40'], pools: 2);
        self::assertSame('ok', HttpClient::send($nginx->url('/open'))->body);

        foreach (['/inline', '/named'] as $route) {
            $request = ['url' => $nginx->url($route), 'headers' => ['Accept' => 'application/json']];
            self::assertSame([200 => 40, 429 => 60], HttpClient::statuses($request, 100));
        }
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testParallelRequestsJobsAndAttemptsGetExactlyTheLimit(string $store): void
    {
        $path = App::create(['ratelimiter' => ['dsn' => Stores::dsn($store)]]);
        Script::run('RateLimiter\Tests\Laravel\App::boot($path);', ['path' => $path]);

        $counts = Script::race(6, <<<'PHP'
            $app = RateLimiter\Tests\Laravel\App::boot($path);
            RateLimiter::for('limit', fn ($it) => Illuminate\Cache\RateLimiting\Limit::perHour(500)->by($it::class));
            $throttle = $app->make(Illuminate\Routing\Middleware\ThrottleRequests::class);
            $jobs = (new RateLimiter\Laravel\RateLimited('limit'))->dontRelease();
            $counts = ['requests' => 0, 'jobs' => 0, 'attempts' => 0];
            for ($round = 0; $round < 200; $round++) {
                $counts['jobs'] += $jobs->handle(new stdClass(), fn () => true);
                $counts['attempts'] += RateLimiter::attempt('key', 500, fn () => true, 3600);
                try {
                    $counts['requests'] += $throttle->handle(request(), fn () => response('ok'), 'limit')->isOk();
                } catch (Illuminate\Http\Exceptions\ThrottleRequestsException) {
                }
            }
            return $counts;
            PHP, ['path' => $path]);

        foreach (['requests', 'jobs', 'attempts'] as $kind) {
            self::assertSame(500, array_sum(array_column($counts, $kind)), $kind);
        }
    }
}
