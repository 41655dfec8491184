<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

/** Requests served in time against requests offered, as SVG. The offered axis is logarithmic. */
final class Chart
{
    private const LEFT = 64;
    private const RIGHT = 500;
    private const TOP = 44;
    private const BOTTOM = 280;
    private const LIGHTEST = 0.5;
    private const HEAVIEST = 10;

    /** @param list<Outcome> $outcomes */
    public static function draw(array $outcomes): string
    {
        $capacity = Pool::Static->capacity();
        $parts = [self::text(self::LEFT, 24, 'Requests a second that were served within 2 s', 'start')];
        foreach ([0, 0.25, 0.5, 0.75, 1] as $share) {
            $y = self::y($share);
            $parts[] = sprintf('<path d="M%d %dH%d" stroke="#ddd"/>', self::LEFT, $y, self::RIGHT);
            $parts[] = self::text(self::LEFT - 10, $y + 4, (string) ($share * $capacity), 'end');
        }
        foreach ([0.5, 1, 1.5, 3, 10] as $times) {
            $parts[] = self::text(self::x($times), self::BOTTOM + 20, number_format($times * $capacity), 'middle');
        }
        $middle = (self::LEFT + self::RIGHT) / 2;
        $parts[] = self::text($middle, self::BOTTOM + 44, "Offered a second, at a capacity of $capacity", 'middle');
        $parts[] = self::line($outcomes, Defence::None, 'Without', '#c2410c');
        $parts[] = self::line($outcomes, Defence::Priority, 'With priority', '#1d4ed8');

        return '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 620 340" font-family="sans-serif" font-size="13">'
            . "\n<rect width=\"620\" height=\"340\" fill=\"#fff\"/>\n" . implode("\n", $parts) . "\n</svg>\n";
    }

    /** @param list<Outcome> $outcomes */
    private static function line(array $outcomes, Defence $defence, string $label, string $colour): string
    {
        $points = [];
        foreach ($outcomes as $outcome) {
            $run = $outcome->run;
            if ($run->defence === $defence && $run->pool === Pool::Static && $run->load->times !== null) {
                $points[self::x($run->load->times)] = self::y($outcome->usefulWork);
            }
        }
        ksort($points);
        $each = fn ($format) => implode(array_map(fn ($x) => sprintf($format, $x, $points[$x]), array_keys($points)));

        return "<g fill=\"$colour\">"
            . "<polyline points=\"{$each('%d,%d ')}\" fill=\"none\" stroke=\"$colour\" stroke-width=\"2\"/>"
            . $each('<circle cx="%d" cy="%d" r="4"/>')
            . self::text(self::RIGHT + 12, end($points) + 4, $label, 'start') . '</g>';
    }

    private static function text(float $x, float $y, string $text, string $anchor): string
    {
        return "<text x=\"$x\" y=\"$y\" text-anchor=\"$anchor\">$text</text>";
    }

    private static function x(float $times): int
    {
        $share = log($times / self::LIGHTEST, self::HEAVIEST / self::LIGHTEST);

        return (int) (self::LEFT + (self::RIGHT - self::LEFT) * $share);
    }

    private static function y(float $share): int
    {
        return (int) (self::BOTTOM - (self::BOTTOM - self::TOP) * $share);
    }
}
