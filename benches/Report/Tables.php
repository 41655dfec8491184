<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;

/** Results as Markdown. Each method takes a list of them. */
final class Tables
{
    /** One line for each row: ours against its fastest peer. */
    public static function ratios(array $results): string
    {
        $hasTargets = array_filter(array_column($results, 'target')) !== [];
        $lines = array_map(function (Result $result) use ($hasTargets) {
            $figure = fn ($series) => $result->ofMemory
                ? number_format($series->bytes) . ' bytes, ' . Format::time($series->median('redisCpu'))
                : Format::time($series->median());
            $verdict = $result->isMet() === false ? '**missed**' : Format::verdict($result);

            return [
                $result->title,
                $result->peer()->name,
                $figure($result->peer()),
                $figure($result->ours()),
                Format::ratio($result->ratio()),
                ...($hasTargets ? [Format::target($result), $verdict] : []),
            ];
        }, $results);
        $heading = ['Work', 'Fastest peer', 'Peer', 'Ours', 'Ratio', ...($hasTargets ? ['Target', 'Result'] : [])];

        return self::table($heading, $lines, 2);
    }

    /** One line for each side of each row. */
    public static function sides(array $results, string $subject = 'Work'): string
    {
        $lines = [];
        foreach ($results as $result) {
            foreach ($result->series as $index => $series) {
                $name = $series->name . ($series->role === Role::Baseline ? ', in all' : '');
                $lines[] = [$index === 0 ? $result->title : '', $name, ...Format::cells($series)];
            }
        }

        return self::table([$subject, 'Side', 'Best', 'Median', 'Round trips', 'Redis CPU', 'Bytes a key'], $lines, 2);
    }

    /** One line for each row, and a column for each side with its median and best. One on Redis also has its CPU. */
    public static function columns(array $results, string $subject): string
    {
        $heading = [$subject];
        foreach ($results[0]->series as $series) {
            array_push($heading, $series->name, ...($series->median('redisCpu') === null ? [] : ['Redis CPU']));
        }
        $lines = array_map(fn (Result $result) => array_merge([$result->title], ...array_map(
            fn ($series) => array_filter([
                Format::time($series->median()) . ' (' . Format::time($series->best()) . ')',
                Format::time($series->median('redisCpu')),
            ]),
            $result->series,
        )), $results);

        return self::table($heading, $lines, 1);
    }

    /** @param int $textColumns the others are figures, set to the right */
    public static function table(array $heading, array $lines, int $textColumns): string
    {
        $rule = array_map(fn ($column) => $column < $textColumns ? '---' : '--:', array_keys($heading));
        $line = fn (array $cells) => '| ' . implode(' | ', $cells) . " |\n";

        return implode(array_map($line, [$heading, $rule, ...$lines]));
    }
}
