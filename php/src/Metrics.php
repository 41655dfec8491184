<?php

declare(strict_types=1);

namespace RateLimiter;

use RateLimiter\Internal\Probe;

/** This host's counts in Prometheus's text format. */
final class Metrics
{
    public const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

    /** Each family's type and help. */
    private const FAMILIES = [
        'decisions_total' => ['counter', 'Calls that asked for a charge, by result.'],
        'shed_total' => ['counter', 'Requests turned away because their pool was overloaded.'],
        'degraded_total' => ['counter', 'Decisions made without the store.'],
        'errors_total' => ['counter', 'Calls to the store that failed.'],
        'evictions_total' => ['counter', 'Live counters that full shared memory dropped.'],
        'round_trip_seconds' => ['histogram', 'Round trips to Redis.'],
        'memory_used_ratio' => ['gauge', 'The share of each part of shared memory that is in use.'],
    ];

    /**
     * @param \RateLimiter|array<array-key, \RateLimiter> $limiters an array's keys become the label `store`
     * @throws Exception where shared memory, which holds the counts, cannot be opened
     */
    public static function prometheus(\RateLimiter|array $limiters): string
    {
        $lines = [];
        foreach (\is_array($limiters) ? $limiters : [$limiters] as $name => $limiter) {
            $store = \is_array($limiters) ? ['store' => (string) $name] : [];
            foreach (self::samples($limiter) as [$family, $suffix, $labels, $value]) {
                $lines[$family][] = "ratelimiter_$family$suffix" . self::labels($store + $labels) . " $value\n";
            }
        }

        $text = '';
        foreach (self::FAMILIES as $family => [$type, $help]) {
            $text .= "# HELP ratelimiter_$family $help\n# TYPE ratelimiter_$family $type\n";
            $text .= \implode('', $lines[$family] ?? []);
        }

        return $text;
    }

    /** @return iterable<array{string, string, array<string, string>, int|float}> */
    private static function samples(\RateLimiter $limiter): iterable
    {
        $segment = Probe::segment($limiter);
        $stats = $limiter->stats();

        yield ['decisions_total', '', ['result' => 'allowed'], $stats['allowed']];
        yield ['decisions_total', '', ['result' => 'denied'], $stats['denied']];
        yield ['shed_total', '', [], $stats['shed']];
        yield ['degraded_total', '', [], $stats['degraded']];
        yield ['errors_total', '', [], $stats['errors']];
        yield ['evictions_total', '', [], $stats['evictions']];
        foreach ($stats['latency']['buckets'] + ['+Inf' => $stats['round_trips']] as $bound => $count) {
            yield ['round_trip_seconds', '_bucket', ['le' => $bound], $count];
        }
        yield ['round_trip_seconds', '_sum', [], $stats['latency']['sum']];
        yield ['round_trip_seconds', '_count', [], $stats['round_trips']];
        yield ['memory_used_ratio', '', ['part' => 'counters'], $segment['counters'] / $segment['slots']];
        yield ['memory_used_ratio', '', ['part' => 'logs'], $segment['log_entries'] / $segment['log_capacity']];
    }

    /** @param array<string, string> $labels */
    private static function labels(array $labels): string
    {
        $pairs = [];
        foreach ($labels as $name => $value) {
            // Prometheus would refuse the whole page.
            if (\preg_match('//u', $value) !== 1) {
                throw new \ValueError("A $name's name must be UTF-8");
            }
            $pairs[] = "$name=\"" . \strtr($value, ['\\' => '\\\\', '"' => '\\"', "\n" => '\\n']) . '"';
        }

        return $pairs === [] ? '' : '{' . \implode(',', $pairs) . '}';
    }
}
