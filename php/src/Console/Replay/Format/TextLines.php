<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * The formats in plain text that need no template.
 *
 * @internal
 */
final class TextLines
{
    /** A name, or an address with a port below those of clients, as Apache has it if it knows no name. */
    public const HOST = '(?:[\d.-]*+[A-Za-z_][\w.-]*+(?::\d++)?|[\d.]++:\d{2,4})';

    /** A list of addresses, or the lack of one, where the address should be. */
    private const LIST_FIRST = '(?:- - |(?:\S++ )?' . Field::ADDRESS . ',)[^\n]*\] "';

    /** The common format, and all that add to its end. */
    public static function combined(Proxies $proxies): LogFormat
    {
        return new LogFormat(self::common('', '(?! ' . Field::ADDRESS . ' )', $proxies));
    }

    /**
     * The same, perhaps after a host, for a log that only looks like it. Where a second address comes before the
     * time, either may be a client's text, and the line is not read.
     */
    public static function apparentlyCombined(Proxies $proxies, bool $isHostFirst): LogFormat
    {
        $host = $isHostFirst ? '[^\s",]++ ' : '(?:' . self::HOST . ' )?';
        $hasNoUser = '(?= - - \[[^]\s]++ [+-]\d++\] ")';
        $hasNoOtherAddress = '(?!' . Field::text(false) . '[ ,(]' . Field::ADDRESS . '[ ,)])';

        return new LogFormat(self::common($host, "(?>$hasNoUser|$hasNoOtherAddress)", $proxies), self::LIST_FIRST);
    }

    /** AWS's application balancer, and the classic one, whose lines lack the first field. */
    public static function alb(): LogFormat
    {
        return new LogFormat(
            '(?:[a-z]\w*+ )?' . Field::TIME . ' \S++ ' . Field::ADDRESS_AND_PORT . ' \S++(?: [\d.-]++){3} '
            . Field::STATUS . '(?: [\d-]++){3} "' . Field::request() . '".*+',
        );
    }

    private static function common(string $host, string $afterAddress, Proxies $proxies): string
    {
        $quoted = ' "' . Field::TEXT . '"';
        $forwarded = $proxies->useUsualHeader() ? ' "(?<forwarded>' . Field::TEXT . ')"' : $quoted;
        // Traefik starts with the forwarded header and escapes nothing. After a forged line comes the real one.
        $noSecondRequest = '(?:[^]\n]++|\](?! "\S))*+';

        return $host . '(?<address>' . Field::ADDRESS . ")$afterAddress"
            . ' \S++ (?:""|' . Field::text(false) . ') \[' . Field::TIME . '\] "' . Field::request() . '" '
            . Field::STATUS . " (?:\\d++|-)(?:$quoted$quoted(?:$forwarded)?(?!\\S))?+$noSecondRequest";
    }
}
