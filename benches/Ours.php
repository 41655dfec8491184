<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** The extension's sides. Limits are given as text. */
final class Ours
{
    public const NAME = 'ratelimiter';

    public static function consume(Store $store, string $limit, array $options = []): Side
    {
        $limiter = $store->limiter($options);

        return self::side($store, $limit, static function (array $keys) use ($limiter, $limit): array {
            $allowed = 0;
            foreach ($keys as $key) {
                $decision = $limiter->consume($key, $limit);
                $allowed += (int) $decision->allowed;
            }

            return [$allowed, $decision];
        }, $options);
    }

    public static function each(Store $store, string $limit, int $batch): Side
    {
        $limiter = $store->limiter();

        return self::side($store, $limit, static function (array $keys) use ($limiter, $limit, $batch): array {
            $allowed = 0;
            foreach (array_chunk($keys, $batch) as $chunk) {
                foreach ($limiter->consumeEach($chunk, $limit) as $decision) {
                    $allowed += (int) $decision->allowed;
                }
            }

            return [$allowed, $decision];
        });
    }

    private static function side(Store $store, string $limit, \Closure $run, array $options = []): Side
    {
        $limiter = $store->limiter($options);

        $clear = static function (array $keys) use ($store, $limiter, $limit): void {
            $store->flush();
            // On Redis a reset also drops this host's lease and cached denial, which only a hot key has.
            foreach ($store->server ? array_slice($keys, 0, 16) : $keys as $key) {
                $limiter->reset($key, $limit);
            }
        };

        return $store->side(self::NAME, Role::Ours, $run)->with(clear: $clear);
    }
}
