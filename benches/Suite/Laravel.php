<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use Illuminate\Container\Container;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\Facade;
use RateLimiter\Bench\ClassMap;
use RateLimiter\Bench\LaravelRoute;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\PhpFile;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\Served;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Site;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;
use RateLimiter\Tests\Laravel\App;

/** What a throttle adds to a request through the kernel. The app's cache is Redis, by phpredis. */
final class Laravel extends Suite
{
    private const STOCK = 'throttle';

    public function rows(): iterable
    {
        yield 'laravel/booted' => new Row(
            'Laravel\'s throttle on Redis, in a booted app',
            fn () => $this->inBootedApp('Laravel\'s ThrottleRequests', self::STOCK),
            target: 3,
        );
        yield 'laravel/with-redis' => new Row(
            'Laravel\'s throttle, booted, against its one-script form',
            fn () => $this->inBootedApp('Laravel\'s ThrottleRequestsWithRedis', ThrottleRequestsWithRedis::class),
        );
        yield 'laravel/fpm' => new Row('Laravel\'s throttle on Redis, under FPM', $this->underFpm(...), 2.5);
    }

    private static function project(Store $store, bool $installed): string
    {
        $config = App::onRedis($store->server, ['size' => '32M', 'on_failure' => 'throw']);
        $config['database']['redis']['cache']['persistent'] = true;
        $config['database']['redis']['default'] = $config['database']['redis']['cache'];

        return App::create($config, $installed);
    }

    /** A project as `artisan config:cache` leaves it. One request loads here the classes that FPM's will need. */
    public static function served(Store $store, string $name, Role $role, int $limit = 240): Served
    {
        $middleware = $role === Role::Baseline ? [] : [self::STOCK . ":$limit,60"];
        $path = self::project($store, $role === Role::Ours);
        $app = App::boot($path);
        copy(PhpFile::of($app['config']->all()), "$path/bootstrap/cache/config.php");
        LaravelRoute::add($app, $middleware);
        $app->make(Kernel::class)->handle(Request::create('/'));
        $settings = PhpFile::of(['path' => $path, 'middleware' => $middleware, 'classes' => ClassMap::file()]);

        return $middleware ? new Served($name, $role, 'app', $settings, $store->server) : Served::baseline($settings);
    }

    private function inBootedApp(string $peer, string $middleware): array
    {
        $store = Store::redis();

        return $this->contest->longer()->run(fn (int $limit) => [
            self::side($store, Ours::NAME, Role::Ours, [self::STOCK . ":$limit,60"]),
            self::side($store, $peer, Role::Peer, ["$middleware:$limit,60"]),
            self::side($store, Served::BASELINE, Role::Baseline, [])->with(server: null),
        ], Workload::spread(30, 240, 10), sameTimes: false);
    }

    private static function side(Store $store, string $name, Role $role, array $middleware): Side
    {
        $app = App::boot(self::project($store, $role === Role::Ours));
        LaravelRoute::add($app, $middleware);
        $kernel = $app->make(Kernel::class);
        $run = static function (array $keys) use ($kernel, $role): array {
            $allowed = 0;
            foreach ($keys as $key) {
                $address = long2ip((int) substr($key, strlen('user:')));
                $response = $kernel->handle(Request::create('/', server: ['REMOTE_ADDR' => $address]));
                $allowed += (int) ($response->getStatusCode() === 200);
            }

            return [$allowed, $role === Role::Baseline ? null : $response];
        };

        return $store->side($name, $role, $run)->with(
            // Laravel has one current app to a process.
            clear: static function () use ($store, $app): void {
                $store->flush();
                Container::setInstance($app);
                Facade::clearResolvedInstances();
                Facade::setFacadeApplication($app);
            },
            fields: fn ($response) => [
                'allowed' => $response->getStatusCode() === 200,
                'remaining' => (int) $response->headers->get('X-RateLimit-Remaining'),
                'retryAfter' => $response->headers->get('Retry-After'),
            ],
        );
    }

    /** Each request boots the app, so this also counts the provider, the classes loaded and the connection. */
    private function underFpm(): array
    {
        $store = Store::redis();
        $site = new Site(__DIR__ . '/../served/laravel.php');
        $sides = [
            self::served($store, Ours::NAME, Role::Ours),
            self::served($store, 'Laravel\'s ThrottleRequests', Role::Peer),
            self::served($store, Served::BASELINE, Role::Baseline),
        ];
        $clients = Workload::shuffled(array_map(fn ($number) => "203.0.113.$number", range(1, 8)), 5);

        $round = function (Served $side) use ($store, $site, $clients): Sample {
            $store->flush();
            $sample = $site->time($side, $clients, [200 => count($clients)]);
            $counted = $store->server->call('DBSIZE') >= count(array_unique($clients));
            WrongAnswer::unless($side->role !== Role::Baseline, $counted, "$side->name, for keeping counters,");

            return $sample;
        };

        return $this->contest->longer()->interleave($sides, $round);
    }
}
