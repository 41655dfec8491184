<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Result;
use RateLimiter\Bench\Series;

/** Figures as text. What was not measured is empty. */
final class Format
{
    public static function time(?float $nanoseconds): string
    {
        return match (true) {
            $nanoseconds === null => '',
            abs($nanoseconds) < 999.5 => self::number($nanoseconds) . ' ns',
            abs($nanoseconds) < 999_500 => self::number($nanoseconds / 1e3) . ' µs',
            default => self::number($nanoseconds / 1e6) . ' ms',
        };
    }

    /** Rounded down, so that a miss never reads as its target. */
    public static function ratio(?float $ratio): string
    {
        if ($ratio === null) {
            return '';
        }
        $scale = 10 ** self::decimals($ratio);

        return self::number(floor($ratio * $scale) / $scale) . '×';
    }

    public static function target(Result $result): string
    {
        return $result->target === null ? '' : "{$result->target}×" . ($result->ofMemory ? ', no more CPU' : '');
    }

    public static function verdict(Result $result): string
    {
        return match ($result->isMet()) {
            null => '',
            true => 'met',
            false => 'missed',
        };
    }

    public static function trips(?float $trips): string
    {
        return match (true) {
            $trips === null => '',
            $trips > 0 && $trips < 0.001 => '< 0.001',
            default => (string) round($trips, $trips < 0.1 ? 3 : 2),
        };
    }

    /** @return list<string> best, median, round trips, Redis CPU and bytes */
    public static function cells(Series $series): array
    {
        return [
            self::time($series->best()),
            self::time($series->median()),
            self::trips($series->median('trips')),
            self::time($series->median('redisCpu')),
            $series->bytes === null ? '' : number_format($series->bytes),
        ];
    }

    private static function number(float $value): string
    {
        return number_format($value, self::decimals($value));
    }

    private static function decimals(float $value): int
    {
        return abs($value) < 9.995 ? 2 : (abs($value) < 99.95 ? 1 : 0);
    }
}
