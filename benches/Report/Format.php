<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Figure;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Series;

/** Figures as text. What was not measured is empty. */
final class Format
{
    /** @return list<string> one for each figure */
    public static function cells(Series $series): array
    {
        return array_map(fn ($figure) => self::figure($figure, $series->median($figure)), Figure::cases());
    }

    public static function figure(Figure $figure, ?float $value): string
    {
        return $value === null ? '' : match ($figure) {
            Figure::Time, Figure::RedisCpu => self::time($value),
            Figure::Trips => self::trips($value),
            Figure::Bytes => number_format($value),
        };
    }

    public static function time(float $nanoseconds): string
    {
        return match (true) {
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
        $target = $result->row->target;

        return $target === null ? '' : "{$target}×, " . ($result->ratio() >= $target ? 'met' : 'missed');
    }

    private static function trips(float $trips): string
    {
        return match (true) {
            $trips > 0 && $trips < 0.001 => '< 0.001',
            default => (string) round($trips, $trips < 0.1 ? 3 : 2),
        };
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
