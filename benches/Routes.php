<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** The rules of an API, the last of them `default`, as each middleware takes them. */
final class Routes
{
    public static function path(int $number): string
    {
        return "/api/v1/resource-$number/items";
    }

    public static function ours(int $count, int $limit): array
    {
        return array_fill_keys(self::patterns($count), Algorithm::Fixed->limit($limit));
    }

    public static function peers(int $count, int $limit): array
    {
        return array_fill_keys(self::patterns($count), [$limit, Algorithm::Fixed->microseconds()]);
    }

    private static function patterns(int $count): array
    {
        return [...array_map(fn ($number) => 'GET ' . self::path($number), range(0, $count - 2)), 'default'];
    }
}
