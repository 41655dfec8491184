<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Peer;

use RateLimiter\Bench\Role;
use RateLimiter\Bench\Side;
use RateLimiter\Bench\Store;
use Symfony\Component\Cache\Adapter\ApcuAdapter;
use Symfony\Component\Cache\Adapter\RedisAdapter;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\Store\RedisStore;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\RateLimiter\RateLimiterFactory;
use Symfony\Component\RateLimiter\Storage\CacheStorage;

/** Symfony's RateLimiter component. Without a lock it over-admits under parallel load. */
final class Symfony
{
    public static function config(string $policy, int $limit): array
    {
        return ['id' => 'api', 'policy' => $policy, 'limit' => $limit, 'interval' => '1 hour'];
    }

    public static function onApcu(array $config): Side
    {
        $run = self::loop(new RateLimiterFactory($config, new CacheStorage(new ApcuAdapter())));
        $clear = fn () => apcu_clear_cache();

        return new Side('Symfony on APCu, no lock', Role::Peer, $run, $clear, fields: self::fields(...));
    }

    public static function onRedis(Store $store, array $config, bool $locked): Side
    {
        $redis = LuaLimiter::connect($store->server->port);
        $locks = $locked ? new LockFactory(new RedisStore($redis)) : null;
        $factory = new RateLimiterFactory($config, new CacheStorage(new RedisAdapter($redis)), $locks);

        return $store->side('Symfony, ' . ($locked ? 'Redis lock' : 'no lock'), Role::Peer, self::loop($factory))
            ->with(fields: self::fields(...));
    }

    /** @param object $factory the component's, or one with the same `create` */
    public static function loop(object $factory): \Closure
    {
        return static function (array $keys) use ($factory): array {
            $allowed = 0;
            foreach ($keys as $key) {
                $answer = $factory->create($key)->consume();
                $allowed += (int) $answer->isAccepted();
            }

            return [$allowed, $answer];
        };
    }

    public static function fields(RateLimit $answer): array
    {
        return [
            'allowed' => $answer->isAccepted(),
            'remaining' => $answer->getRemainingTokens(),
            'retryAfter' => $answer->isAccepted() ? null : $answer->getRetryAfter()->getTimestamp() - time(),
        ];
    }
}
