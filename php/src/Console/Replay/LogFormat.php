<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

/**
 * Reads lines in the common and combined formats, and counts them.
 *
 * A request becomes one line of address, method, status, forwarded header and path, with tabs between: as text,
 * a hundred thousand of them fit in a few megabytes.
 *
 * @internal
 */
final class LogFormat
{
    private const LINE = <<<'REGEX'
        ~(*LF)^(?:\xEF\xBB\xBF)?
        (?:\S+:\d++\ (?!-\ ))?                              # Apache's vhost_combined
        (\d++(?:\.\d++){3}(?::\d++)?|[\da-fA-F]*+:[\da-fA-F.:]++(?:%\w++)?|unix:)  # 1: the address
        \ \S++\ .*?                                         # the user, who may have any name
        \ \[(\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d\ [+-]\d{4})\]  # 2: the time
        \ "(?:
            ([A-Za-z_-]++)\ ++                              # 3: the method
            (?:(?i:https?)://[^/?\s"]*+|(?=/))
            ((?:[^?\#\s"\\]++|\\\S)*+)                      # 4: the path
        )?(?&text)"
        \ (\d{3}|-)\ (?:\d++|-)                             # 5: the status
        (?:\ "(?&text)"\ "(?&text)"\ "((?&text))")?         # 6: a field after the user agent
        .*+$
        (?(DEFINE)(?<text>(?:[^"\\\t\n]++|\\\S)*+))
        ~mx
        REGEX;

    /** The limiter's clock ends with 2199. */
    private const LATEST = 7_258_118_399;

    public int $lines = 0;
    public int $unreadable = 0;
    /** Lines such as those of a TLS handshake on a plain port, which the server answers by itself. */
    public int $withoutRequest = 0;

    /**
     * @param string $text whole lines
     * @return array<int, string> the requests of each second
     */
    public function parse(string $text): array
    {
        $fields = [];
        $found = (int) \preg_match_all(self::LINE, $text, $fields);
        $lines = \substr_count($text, "\n");
        $this->lines += $lines;
        $this->unreadable += $lines - $found;

        /** @var array<int<0, 6>, list<string>> $fields */
        [, $addresses, $times, $methods, $paths, $statuses, $forwarded] = $fields;
        $requests = $seconds = [];
        for ($at = 0; $at < $found; $at++) {
            $second = $seconds[$times[$at]] ??= self::second($times[$at]);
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

    /** Negative for no real time. */
    private static function second(string $text): int
    {
        $time = \DateTimeImmutable::createFromFormat('d/M/Y:H:i:s O', $text);

        return $time === false || \DateTimeImmutable::getLastErrors() !== false ? -1 : $time->getTimestamp();
    }
}
