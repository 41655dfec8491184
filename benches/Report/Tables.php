<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Figure;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;

/** Results as Markdown. */
final class Tables
{
    /** @param array<Result> $results */
    public static function costs(array $results): string
    {
        $lines = array_map(fn ($result) => [$result->row->title, ...Format::cells($result->ours())], $results);

        return self::table(['Work', ...array_column(Figure::cases(), 'value')], $lines, 1);
    }

    /** @param array<Result> $results of which those are listed where a peer costs less */
    public static function behind(array $results): string
    {
        $lines = [];
        foreach ($results as $result) {
            $gap = $result->peer() ? $result->cost($result->ours()) - $result->cost($result->peer()) : 0;
            if ($gap > 0) {
                $figure = $result->row->compared;
                $lines[] = [$result->row->title, $result->peer()->name, $figure->value, Format::figure($figure, $gap)];
            }
        }

        return $lines
            ? self::table(['Work', 'Peer', 'In', 'Behind by'], $lines, 3)
            : "No row was behind its peer in this run.\n";
    }

    /** @param array<Result> $results */
    public static function ratios(array $results): string
    {
        $lines = array_map(fn (Result $result) => [
            $result->row->title,
            $result->peer()->name,
            $result->row->compared->value,
            Format::ratio($result->ratio()),
            Format::target($result),
        ], array_filter($results, fn ($result) => $result->peer()));

        return self::table(['Work', 'Best peer', 'In', 'Ratio', 'Target'], $lines, 3);
    }

    /**
     * @param array<string, Result> $results by name
     * @param list<string> $shown the rows whose own figures another table has
     */
    public static function sides(array $results, array $shown): string
    {
        $lines = [];
        foreach ($results as $name => $result) {
            foreach (array_slice($result->series, in_array($name, $shown, true) ? 1 : 0) as $index => $series) {
                $side = $series->name . ($series->role === Role::Baseline ? ', in all' : '');
                $lines[] = [$index === 0 ? $result->row->title : '', $side, ...Format::cells($series)];
            }
        }

        return self::table(['Work', 'Side', ...array_column(Figure::cases(), 'value')], $lines, 2);
    }

    /** @param array<string, string> $facts */
    public static function machine(array $facts): string
    {
        return self::table(['This run', ''], array_map(null, array_keys($facts), $facts), 2);
    }

    /**
     * A column with nothing in it is left out.
     *
     * @param int $textColumns the others are figures, set to the right
     */
    private static function table(array $heading, array $lines, int $textColumns): string
    {
        $rule = array_map(fn ($column) => $column < $textColumns ? '---' : '--:', array_keys($heading));
        $isUsed = fn (int $column) => implode(array_column($lines, $column)) !== '';
        $line = fn ($cells) => '| ' . implode(' | ', array_filter($cells, $isUsed, ARRAY_FILTER_USE_KEY)) . " |\n";

        return implode(array_map($line, [$heading, $rule, ...array_values($lines)]));
    }
}
