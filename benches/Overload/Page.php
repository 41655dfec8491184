<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

/** Rewrites what lies between `<!-- overload:PART -->` and `<!-- /overload -->` in docs/overload.md, and the chart. */
final class Page
{
    /** @var list<Outcome> */
    private array $outcomes = [];
    /** @var list<float> */
    private array $loadAverages = [];

    public function add(Outcome $outcome): void
    {
        $this->outcomes[] = $outcome;
        $this->loadAverages[] = sys_getloadavg()[0];
    }

    /** @return list<string> */
    public static function figures(Outcome $outcome): array
    {
        return [
            // Rounded down, so that 100% means all.
            floor($outcome->watchedServed * 1000) / 10 . '%',
            is_finite($outcome->slowdown) ? sprintf('%.2fx', $outcome->slowdown) : 'not served',
            $outcome->run->load->name === 'burst' ? '' : floor($outcome->usefulWork * 100) . '%',
            number_format($outcome->refused),
        ];
    }

    public function write(string $folder): void
    {
        file_put_contents("$folder/overload.svg", Chart::draw($this->outcomes));
        file_put_contents("$folder/overload.md", preg_replace_callback(
            '~(<!-- overload:(\w+) -->\n).*?(<!-- /overload -->)~s',
            fn ($match) => "$match[1]\n" . $this->part($match[2]) . "\n\n$match[3]",
            file_get_contents("$folder/overload.md"),
        ));
    }

    private function part(string $name): string
    {
        $pool = fn (Run $run) => $run->defence === Defence::Priority ? $run->pool->value : null;
        $defence = fn (Run $run) => $run->pool === Pool::Static && !$run->load->hasOtherPool
            ? $run->defence->value
            : null;

        return match ($name) {
            'pools' => $this->table('Pool', $pool),
            'nginx' => $this->table('Defence', $defence),
            'machine' => sprintf(
                'Measured on %d cores with PHP %s, at a load average of %.1f to %.1f.',
                Pool::Computing->workers(),
                PHP_VERSION,
                min($this->loadAverages),
                max($this->loadAverages),
            ),
        };
    }

    /** @param \Closure(Run): ?string $label null leaves a run out */
    private function table(string $heading, \Closure $label): string
    {
        $rowsByLoad = [];
        foreach ($this->outcomes as $outcome) {
            $load = $outcome->run->load->name;
            if ($label($outcome->run) !== null && !in_array($load, ['0.5x', '1.5x'], true)) {
                $rowsByLoad[$load][] = [$load, $label($outcome->run), ...self::figures($outcome)];
            }
        }
        $rows = array_map(fn ($row) => '| ' . implode(' | ', $row) . ' |', array_merge(...array_values($rowsByLoad)));
        $head = "| Load | $heading | Watched served | Their median | Useful work | Refused |";

        return implode("\n", [$head, '|---|---|--:|--:|--:|--:|', ...$rows]);
    }
}
