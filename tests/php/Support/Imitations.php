<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** Local servers with the habits of managed services. Each is named by a plain `redis://`. */
final class Imitations
{
    public const NAMES = ['restricted', 'slots', 'serverless', 'proxy'];
    private const RESTRICTIONS = ['rename-command TIME ""', 'databases 1'];

    public static function start(string $name): RedisServer|Twemproxy
    {
        return match ($name) {
            'restricted' => new RedisServer([...self::RESTRICTIONS, 'rename-command INFO ""']),
            'slots' => (new RedisCluster(shards: 1))->primaries[0],
            'serverless' => (new RedisCluster(shards: 1, config: self::RESTRICTIONS))->primaries[0],
            'proxy' => new Twemproxy(),
        };
    }

    /** One of each for the whole run, for tests that keep to their own prefix and do it no harm. */
    public static function shared(string $name): RedisServer|Twemproxy
    {
        static $shared = [];

        return $shared[$name] ??= self::start($name);
    }
}
