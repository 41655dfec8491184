<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

use RateLimiter\Console\Replay\Format\Formats;
use RateLimiter\Console\Replay\Format\LogFormat;

/**
 * Turns the lines of logs into requests, and counts them.
 *
 * A request becomes one line of address, method, status, forwarded header and target, with tabs between: as text,
 * a hundred thousand of them fit in a few megabytes.
 *
 * @internal
 */
final class Parser
{
    /** The limiter's clock ends with 2199. */
    private const LATEST = 7_258_118_399;

    /** Blank ones are not counted. */
    public int $lines = 0;
    public int $unreadable = 0;
    /** Lines such as those of a TLS handshake on a plain port, which the server answers by itself. */
    public int $withoutRequest = 0;
    public bool $sawForwardedHeader = false;

    /** The hour that was parsed last, since parsing costs as much as the rest of a line. */
    private string $hour = '';
    private int $hourStart = 0;

    public function __construct(private readonly Formats $formats)
    {
    }

    /** @return \Generator<int, array<int, string>> for each run of lines, the requests of each second */
    public function batches(LogFile $file): \Generator
    {
        $format = null;
        foreach ($file->lines() as $text) {
            if ($format === null && \trim($text) === '') {
                continue;
            }
            $format ??= $this->formats->of($text) ?? throw self::unsure($file);
            $unreadable = $this->unreadable;
            $batch = $this->parse($text, $format);
            if ($this->unreadable > $unreadable && $format->isDisprovedBy($text)) {
                throw self::unsure($file);
            }
            yield $batch;
        }
    }

    private static function unsure(LogFile $file): \ValueError
    {
        return new \ValueError(
            "$file->name: its lines do not show for certain which field is which. "
            . "Give nginx's log_format or Apache's LogFormat with --format, as text or in a file.",
        );
    }

    /** @return array<int, string> */
    private function parse(string $text, LogFormat $format): array
    {
        [
            'address' => $addresses, 'time' => $times, 'method' => $methods, 'path' => $paths, 'status' => $statuses,
            'forwarded' => $forwarded,
        ] = $format->columns($text);
        $lines = \substr_count($text, "\n");
        if ($lines > \count($times)) {
            $lines = \count(\preg_grep('/\S/', \explode("\n", $text)) ?: []);
        }
        $this->lines += $lines;
        $this->unreadable += $lines - \count($times);
        $this->sawForwardedHeader = $this->sawForwardedHeader || \trim(\implode('', $forwarded), '-') !== '';
        if (\str_contains($times[0] ?? '', '.')) {
            $times = \preg_replace('/\.\d++/', '', $times) ?? $times;
        }

        $requests = $seconds = [];
        foreach ($times as $at => $time) {
            $second = $seconds[$time] ??= $this->second($time);
            if ($second < 0 || $second > self::LATEST) {
                $this->unreadable++;
            } elseif ($methods[$at] === '') {
                $this->withoutRequest++;
            } else {
                $requests[$second] ??= '';
                $requests[$second] .= "$addresses[$at]\t$methods[$at]\t$statuses[$at]\t$forwarded[$at]\t$paths[$at]\n";
            }
        }

        return $requests;
    }

    /**
     * @param string $time as `Field::TIME` has it
     * @return int negative for no real time
     */
    private function second(string $time): int
    {
        $isIso = $time[4] === '-';
        if (!$isIso && $time[2] !== '/') {
            return (int) \substr($time, 0, 10);
        }
        $hourEnd = $isIso ? 13 : 14;
        $hour = \substr($time, 0, $hourEnd) . \ltrim(\substr($time, $hourEnd + 6), '.0..9');
        if ($hour !== $this->hour) {
            $layout = $isIso ? '!Y-m-d?HO' : '!d/M/Y?HO';
            $start = \DateTimeImmutable::createFromFormat($layout, $hour);
            $isReal = $start !== false && \DateTimeImmutable::getLastErrors() === false;
            [$this->hour, $this->hourStart] = [$hour, $isReal ? $start->getTimestamp() : \PHP_INT_MIN];
        }

        return $this->hourStart + 60 * (int) \substr($time, $hourEnd + 1, 2) + (int) \substr($time, $hourEnd + 4, 2);
    }
}
