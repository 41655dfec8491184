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
        (?:\S+:\d++\ (?!-\ ))?                                                      # Apache's vhost_combined
        (\d++(?:\.\d++){3}(?::\d++)?|[\da-fA-F]*+:[\da-fA-F.:]++(?:%\w++)?|unix:)   # 1: the address
        \ \S++\ .*?                                                                 # the user, of any name
        \ \[(\d\d/\w{3}/\d{4}:\d\d(?::[0-5]\d){2}\ [+-]\d{4})\]                     # 2: the time
        \ "(?:
            ([A-Za-z_-]++)\ ++                                                      # 3: the method
            (?:(?i:https?)://[^/?\s"]*+|(?=/))
            ((?:[^?\#\s"\\]++|\\\S)*+)                                              # 4: the path
        )?(?&text)"
        \ (\d{3}|-)\ (?:\d++|-)                                                     # 5: the status
        (?:\ "(?&text)"\ "(?&text)"\ "((?&text))")?                                 # 6: the forwarded header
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

    /** The hour that was parsed last, since parsing costs as much as the rest of a line. */
    private string $hour = '';
    private int $hourStart = 0;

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
            $second = $seconds[$times[$at]] ??= $this->second($times[$at]);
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
    private function second(string $text): int
    {
        $hour = \substr_replace($text, '', 14, 6);
        if ($hour !== $this->hour) {
            $start = \DateTimeImmutable::createFromFormat('!d/M/Y:H O', $hour);
            $isReal = $start !== false && \DateTimeImmutable::getLastErrors() === false;
            [$this->hour, $this->hourStart] = [$hour, $isReal ? $start->getTimestamp() : \PHP_INT_MIN];
        }

        return $this->hourStart + 60 * (int) \substr($text, 15, 2) + (int) \substr($text, 18, 2);
    }
}
