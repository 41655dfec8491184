<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Result;

/**
 * Rewrites what lies between `<!-- bench:TABLE -->` and `<!-- /bench -->` in the docs. `bench:costs` is followed by
 * the names of its rows. Every other figure goes to the table `sides`, so a new row needs no change here.
 */
final class Pages
{
    /** In this order, since `sides` leaves out what `costs` has shown. */
    public const FILES = ['docs/performance.md', 'docs/benchmark.md'];

    /** @var list<string> */
    private array $shown = [];

    /**
     * @param array<string, Result> $results by row name
     * @param array<string, string> $machine
     */
    public function __construct(private readonly array $results, private readonly array $machine)
    {
    }

    public function write(string $root): void
    {
        foreach (self::FILES as $file) {
            file_put_contents("$root/$file", preg_replace_callback(
                '~(<!-- bench:([^>]+) -->\n).*?(<!-- /bench -->)~s',
                fn ($match) => "$match[1]\n" . $this->table(...explode(' ', $match[2])) . "\n$match[3]",
                file_get_contents("$root/$file"),
            ));
        }
    }

    private function table(string $table, string ...$rows): string
    {
        array_push($this->shown, ...$rows);
        $result = fn ($row) => $this->results[$row] ?? throw new \OutOfBoundsException("There is no row $row");

        return match ($table) {
            'costs' => Tables::costs(array_map($result, $rows)),
            'behind' => Tables::behind($this->results),
            'ratios' => Tables::ratios($this->results),
            'sides' => Tables::sides($this->results, $this->shown),
            'machine' => Tables::machine($this->machine),
        };
    }
}
