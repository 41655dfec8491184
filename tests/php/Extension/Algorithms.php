<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use RateLimiter\Tests\Support\Stores;

/** Limits so slow that no test sees them refill or roll over. */
final class Algorithms
{
    private const TEXTS = [
        'sliding' => '%d/1000h',
        'fixed' => '%d/1000h fixed',
        'unaligned' => '%d/1000h fixed unaligned',
        'approximate' => '%d/1000h approximate',
        'bucket' => '%d/1000h bucket',
        'calendar' => '%d/year',
    ];

    /** @return array<string, string> by algorithm */
    public static function limits(int $count): array
    {
        return array_map(fn ($text) => sprintf($text, $count), self::TEXTS);
    }

    /** Each store with each algorithm, at a limit of 10. */
    public static function onAllStores(): iterable
    {
        return self::on(Stores::all(), self::limits(10));
    }

    public static function on(array $stores, array $limits): iterable
    {
        foreach ($stores as [$store]) {
            foreach ($limits as $name => $limit) {
                yield "$name on $store" => [$store, $limit];
            }
        }
    }
}
