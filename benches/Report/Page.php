<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Result;

/** Rewrites what lies between `<!-- bench:NAME -->` and `<!-- /bench -->` in performance.md, and the chart. */
final class Page
{
    private const COMPARED = ['shm', 'redis', 'fpm', 'middleware', 'laravel', 'symfony'];

    public function __construct(private readonly string $folder)
    {
    }

    /**
     * @param array<string, Result> $results by row name
     * @param array<string, string> $machine
     */
    public function write(array $results, array $machine): void
    {
        $of = fn (string ...$groups) => array_values(
            array_filter($results, fn ($name) => in_array(strtok($name, '/'), $groups, true), ARRAY_FILTER_USE_KEY),
        );
        $tables = [
            'ratios' => Tables::ratios($of(...self::COMPARED)),
            'sides' => Tables::sides($of(...self::COMPARED)),
            'distance' => Tables::ratios($of('distance')),
            'keys' => Tables::columns($of('keys'), 'Keys'),
            'limits' => Tables::columns($of('limits'), 'Limit'),
            'processes' => Tables::columns($of('processes'), 'Processes'),
            'shards' => Tables::columns($of('shards'), 'Shards'),
            'verbs' => Tables::columns($of('verbs'), 'Call'),
            'setup' => Tables::columns($of('setup'), 'Call'),
            'machine' => Tables::table(['This run', ''], array_map(null, array_keys($machine), $machine), 2),
        ];
        $page = file_get_contents("$this->folder/performance.md");
        foreach ($tables as $name => $table) {
            $pattern = "~(<!-- bench:$name -->\n).*?(<!-- /bench -->)~s";
            $page = preg_replace_callback($pattern, fn ($ends) => "$ends[1]\n$table\n$ends[2]", $page, count: $found);
            if ($found !== 1) {
                throw new \RuntimeException("performance.md must have one place for the table \"$name\"");
            }
        }
        file_put_contents("$this->folder/performance.md", $page);
        file_put_contents("$this->folder/performance.svg", (new Chart($of(...self::COMPARED)))->svg());
    }
}
