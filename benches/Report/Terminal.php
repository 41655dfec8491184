<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Figure;
use RateLimiter\Bench\Result;

final class Terminal
{
    public static function heading(): string
    {
        return self::line('', ['Best time', ...array_column(Figure::cases(), 'value')]);
    }

    public static function row(string $name, Result $result): string
    {
        $heading = ["$name: {$result->row->title}", Format::ratio($result->ratio()), Format::target($result)];
        $line = fn ($side) => self::line("  $side->name", [Format::time($side->best()), ...Format::cells($side)]);

        return implode(' | ', array_filter($heading)) . "\n" . implode(array_map($line, $result->series));
    }

    private static function line(string $name, array $cells): string
    {
        $cells = array_map(fn ($cell) => str_repeat(' ', max(1, 13 - mb_strlen($cell))) . $cell, $cells);

        return rtrim(str_pad($name, 40) . implode($cells)) . "\n";
    }
}
