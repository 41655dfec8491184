<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;
use RateLimiter\Tests\Support\RedisServer;

/** Redis is killed, many keys are admitted without it, and it returns. */
final class Outage extends Suite
{
    private const KEYS = 20_000;
    private const LIMIT = '1000/month';

    public function rows(): iterable
    {
        $titles = [
            'hit' => 'A hit while Redis is out',
            'payment' => 'Paying in one of 20,000 counters',
            'slowest' => 'The slowest call while paying them in',
        ];
        $side = (object) ['name' => Ours::NAME, 'role' => Role::Ours];
        foreach ($titles as $figure => $title) {
            $measure = fn () => $this->contest->interleave([$side], fn () => new Sample(self::outage()[$figure]));
            yield "outage/$figure" => new Row($title, $measure);
        }
    }

    /** @return array{hit: float, payment: float, slowest: int} nanoseconds */
    private static function outage(): array
    {
        ini_set('error_log', '/dev/null');
        $server = new RedisServer();
        $limiter = new \RateLimiter($server->dsn(['size' => '64M']));
        $keys = Workload::keys(self::KEYS);
        $server->kill();
        $start = hrtime(true);
        foreach ($keys as $key) {
            $limiter->consume($key, self::LIMIT);
        }
        $hit = (hrtime(true) - $start) / self::KEYS;

        $server->start();
        [$total, $slowest, $deadline] = [0, 0, time() + 30];
        // Each paid counter has a receipt beside it.
        while ($server->call('DBSIZE') < 2 * self::KEYS && time() < $deadline) {
            $start = hrtime(true);
            $time = $limiter->peek('other', self::LIMIT)->degraded ? 0 : hrtime(true) - $start;
            [$total, $slowest] = [$total + $time, max($slowest, $time)];
        }
        $remaining = array_column($limiter->consumeEach($keys, self::LIMIT, 0), 'remaining');
        WrongAnswer::unless([999], array_unique($remaining), 'Paying in');
        $server->stop();

        return ['hit' => $hit, 'payment' => $total / self::KEYS, 'slowest' => $slowest];
    }
}
