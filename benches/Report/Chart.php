<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Result;

/** The ratios as bars that start at 1×, on a logarithmic axis, each with a mark at its target. */
final class Chart
{
    private const WIDTH = 960;
    private const LEFT = 400;
    private const RIGHT = 830;
    private const TOP = 84;
    private const ROW = 21;
    private const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000];
    private const COLOURS = ['met' => '#2a6fbb', 'missed' => '#d9730d', '' => '#8c959f'];

    private readonly float $lowest;
    private readonly float $highest;

    /** @param list<Result> $results */
    public function __construct(private readonly array $results)
    {
        $ratios = array_map(fn ($result) => $result->ratio(), $results);
        $this->lowest = max(self::TICKS[0], min(0.5, ...$ratios));
        $this->highest = max(...$ratios, ...array_column($results, 'target'));
    }

    public function svg(): string
    {
        $bottom = self::TOP + count($this->results) * self::ROW;
        [$width, $height] = [self::WIDTH, $bottom + 30];
        $parts = [
            '<rect width="100%" height="100%" fill="#fff"/>',
            self::text(16, 26, 'The fastest peer’s cost over ours: further right is better', 'font-size="16"'),
            ...self::legend(),
        ];
        foreach (array_filter(self::TICKS, fn ($tick) => $tick >= $this->lowest && $tick <= $this->highest) as $tick) {
            $x = $this->x($tick);
            $parts[] = self::box($x - 0.5, self::TOP, 1, $bottom - self::TOP, $tick === 1 ? '#57606a' : '#dde1e6');
            $parts[] = self::text($x, self::TOP - 7, "{$tick}×", 'text-anchor="middle"');
            $parts[] = self::text($x, $bottom + 16, "{$tick}×", 'text-anchor="middle"');
        }
        foreach ($this->results as $index => $result) {
            array_push($parts, ...$this->bar($result, self::TOP + $index * self::ROW));
        }

        return "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"$width\" height=\"$height\""
            . " viewBox=\"0 0 $width $height\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\""
            . " fill=\"#1f2328\">\n" . implode("\n", $parts) . "\n</svg>\n";
    }

    private static function legend(): array
    {
        $parts = [];
        foreach (['met' => 'target met', 'missed' => 'target missed', '' => 'no target'] as $verdict => $label) {
            $x = 16 + 60 * count($parts);
            $parts[] = self::box($x, 40, 12, 12, self::COLOURS[$verdict]);
            $parts[] = self::text($x + 18, 50, $label);
        }

        return [...$parts, self::box(364, 38, 2, 16, '#000'), self::text(372, 50, 'target')];
    }

    private function bar(Result $result, int $top): array
    {
        [$from, $to, $verdict] = [$this->x(1), $this->x($result->ratio()), Format::verdict($result)];
        $missed = $result->ofMemory && $result->ratio() >= $result->target ? 'more CPU' : 'missed';

        return [
            self::text(self::LEFT - 10, $top + 15, $result->title, 'text-anchor="end"'),
            self::box(min($from, $to), $top + 4, abs($to - $from), 13, self::COLOURS[$verdict]),
            ...($result->target ? [self::box($this->x($result->target) - 1, $top + 2, 2, 17, '#000')] : []),
            self::text(self::RIGHT + 50, $top + 15, Format::ratio($result->ratio()), 'text-anchor="end"'),
            ...($verdict === 'missed' ? [self::text(self::RIGHT + 58, $top + 15, $missed, 'fill="#a85400"')] : []),
        ];
    }

    private function x(float $ratio): float
    {
        $share = log(max($ratio, $this->lowest) / $this->lowest) / log($this->highest / $this->lowest);

        return self::LEFT + $share * (self::RIGHT - self::LEFT);
    }

    private static function box(float $x, float $y, float $width, float $height, string $fill): string
    {
        return sprintf('<rect x="%.1F" y="%d" width="%.1F" height="%d" fill="%s"/>', $x, $y, $width, $height, $fill);
    }

    private static function text(float $x, int $y, string $text, string $attributes = ''): string
    {
        return sprintf('<text x="%.1F" y="%d"%s>%s</text>', $x, $y, rtrim(" $attributes"), htmlspecialchars($text));
    }
}
