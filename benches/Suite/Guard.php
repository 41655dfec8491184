<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\PhpFile;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Served;
use RateLimiter\Bench\Site;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;
use RateLimiter\Tests\Support\TempDir;

/** The guard under FPM. It is set in php.ini, so each side has a site of its own. */
final class Guard extends Suite
{
    private const LIMIT = 100_000;

    public function rows(): iterable
    {
        yield 'guard/refused/laravel' => new Row(
            'A whole request refused by the guard, against Laravel',
            $this->refusedAgainstLaravel(...),
            target: 20,
        );
        yield 'guard/refused/empty' => new Row(
            'A whole request refused by the guard, against no work',
            $this->refusedAgainstEmptyScript(...),
            target: 0.83,
        );
        yield 'guard/shm' => new Row('The guard on shared memory', fn () => $this->added(Store::sharedMemory()), 5);
        yield 'guard/redis' => new Row('The guard on Redis', fn () => $this->added(Store::redis()), 1.2);
    }

    private function refusedAgainstLaravel(): array
    {
        [$script, $cache, $redis] = [__DIR__ . '/../served/laravel.php', Store::redis(), Store::redis()];
        $app = Laravel::served($cache, Served::BASELINE, Role::Baseline)->setting;
        $onRedis = new Served('the guard on Redis', Role::Reference, 'app', $app, $redis->server);

        return $this->race(self::clients(8, 10), [
            [new Served(Ours::NAME, Role::Ours, 'app', $app), self::guarded($script, Store::sharedMemory(), 1), 429],
            [$onRedis, self::guarded($script, $redis, 1), 429],
            [Laravel::served($cache, 'Laravel\'s ThrottleRequests', Role::Peer, 1), new Site($script), 429],
        ]);
    }

    private function refusedAgainstEmptyScript(): array
    {
        $empty = TempDir::file('index.php', '');

        return $this->race(self::clients(130, 4), [
            [self::side(Ours::NAME, Role::Ours), self::guarded($empty, Store::sharedMemory(), 1), 429],
            [self::side('an empty script', Role::Peer), new Site($empty), 200],
        ]);
    }

    /** The app reads `$_SERVER`, as every real one does, or building that would count against the peer. */
    private function added(Store $store): array
    {
        $app = TempDir::file('index.php', '<?php $path = $_SERVER["REQUEST_URI"];');
        $redis = $store->server ? $store : Store::redis();
        $setting = PhpFile::of([
            'port' => $redis->server->port,
            'sha' => Phpredis::fixed($redis)->sha,
            'limit' => self::LIMIT,
            'period' => Algorithm::Fixed->microseconds(),
        ]);
        $prepended = new Site($app, ['auto_prepend_file' => realpath(__DIR__ . '/../served/prepended.php')]);
        $series = $this->race($clients = self::clients(130, 4), [
            [self::side(Ours::NAME, Role::Ours, $store), self::guarded($app, $store, self::LIMIT), 200],
            [new Served('a prepended phpredis script', Role::Peer, 'peer', $setting, $redis->server), $prepended, 200],
            [Served::baseline(''), new Site($app), 200],
        ]);

        // The guard passes what it cannot decide, and that must not pass for speed.
        $hits = count(array_keys($clients, $clients[0])) * (count($series[0]->samples) + 2);
        $ours = $store->limiter()->peek("guard@/*|ip:$clients[0]", Algorithm::Fixed->limit(self::LIMIT));
        WrongAnswer::unless(self::LIMIT - $hits, $ours->remaining, 'The guard, for remaining,');
        WrongAnswer::unless("$hits", $redis->server->call('GET', "rate_limit:$clients[0]"), 'The peer, for its count,');

        return $series;
    }

    /** @param list<array{Served, Site, int}> $entries each side, its site, and its status once each client has been */
    private function race(array $clients, array $entries): array
    {
        $sides = array_column($entries, 0);
        foreach ($entries as [$side, $site]) {
            $site->send($side, $clients);
        }

        return $this->contest->longer()->interleave($sides, function (Served $side) use ($sides, $entries, $clients) {
            [, $site, $status] = $entries[array_search($side, $sides, true)];

            return $site->time($side, $clients, [$status => count($clients)]);
        });
    }

    private static function guarded(string $script, Store $store, int $limit): Site
    {
        $rules = json_encode(['/*' => Algorithm::Fixed->limit($limit)]);

        return new Site($script, [
            'ratelimiter.rules' => TempDir::file('limits.json', $rules),
            'ratelimiter.dsn' => "\"$store->dsn\"",
            'ratelimiter.trusted_proxies' => '127.0.0.1',
            'ratelimiter.forwarded_header' => 'X-Client',
        ]);
    }

    private static function side(string $name, Role $role, ?Store $store = null): Served
    {
        return new Served($name, $role, 'app', '', $store?->server);
    }

    private static function clients(int $count, int $times): array
    {
        return Workload::shuffled(array_map(fn ($number) => "203.0.113.$number", range(1, $count)), $times);
    }
}
