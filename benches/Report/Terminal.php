<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Result;

final class Terminal
{
    public static function heading(): string
    {
        return self::line('', ['best', 'median', 'trips', 'Redis CPU', 'bytes/key']);
    }

    public static function row(string $name, Result $result): string
    {
        $target = $result->target === null ? '' : ' (' . Format::target($result) . ' ' . Format::verdict($result) . ')';
        $lines = array_map(fn ($series) => self::line("  $series->name", Format::cells($series)), $result->series);

        $best = $result->bestRatio() === null ? '' : ', at best ' . Format::ratio($result->bestRatio());
        $heading = rtrim("$name: $result->title  " . Format::ratio($result->ratio()));

        return "$heading$target$best\n" . implode($lines);
    }

    private static function line(string $name, array $cells): string
    {
        $cells = array_map(fn ($cell) => str_repeat(' ', max(1, 11 - mb_strlen($cell))) . $cell, $cells);

        return rtrim(str_pad($name, 52) . implode($cells)) . "\n";
    }
}
