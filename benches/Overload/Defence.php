<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

use RateLimiter\Tests\Support\BusySite;

/** What stands before the pool. nginx's limits are tuned for three times its capacity. */
enum Defence: string
{
    case None = 'nothing';
    case Priority = 'priority';
    case LimitReq = 'limit_req';
    case LimitConn = 'limit_conn';

    private const RULES = [
        '/high' => ['priority' => 'high'],
        '/normal' => ['priority' => 'normal'],
        'default' => ['priority' => 'low'],
    ];
    private const KEYS = <<<'CONF'
        map $uri $low { /low 1; }
        map $uri $client { /normal $binary_remote_addr; }
        CONF;

    /** @param array{pool: string, server: string} $other directives for a second pool */
    public function site(Pool $pool, array $other): BusySite
    {
        // Low priority gets what high priority leaves, and no client gets more than half of the pool.
        $lowShare = 1 - Load::HIGH_SHARE;
        [$http, $server] = match ($this) {
            self::LimitReq => [
                sprintf(
                    'limit_req_zone $low zone=low:1m rate=%dr/s; limit_req_zone $client zone=client:1m rate=%dr/s;',
                    $pool->capacity() * ($lowShare - 0.03),
                    $pool->capacity() * 0.45,
                ),
                "limit_req zone=low burst={$pool->workers()} nodelay; "
                    . "limit_req zone=client burst={$pool->workers()} nodelay;",
            ],
            self::LimitConn => [
                'limit_conn_zone $low zone=low:1m; limit_conn_zone $client zone=client:1m;',
                sprintf(
                    'limit_conn low %d; limit_conn client %d;',
                    ceil($pool->workers() * $lowShare),
                    $pool->workers() / 2,
                ),
            ],
            default => ['', ''],
        };

        return new BusySite(
            $this === self::Priority ? self::RULES : [],
            $pool->workers(),
            isGuarded: true,
            pool: $pool->directives() . "\n" . $other['pool'],
            server: "error_log /dev/null crit; $server " . $other['server'],
            http: self::KEYS . $http,
        );
    }
}
