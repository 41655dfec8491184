<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * The formats that have a JSON object on each line, with its members in any order.
 *
 * They are patterns like the others, since `json_decode` refuses the `\xHH` that nginx writes without `escape=json`.
 *
 * @internal
 */
final class JsonLines
{
    private const STRING = '"' . Field::TEXT . '"';
    private const DEFINE_NESTED
        = '(?(DEFINE)(?<nested>[[{](?:[^][{}"\n]++|' . self::STRING . '|(?&nested))*+[]}]))';
    private const ADDRESS = '"(?<address>' . Field::ADDRESS . ')"';
    private const METHOD = '"' . Field::METHOD . '"';
    private const STATUS = '"?' . Field::STATUS . '"?';
    private const TIME = '"?' . Field::TIME . '"?';
    private const FORWARDED = '"(?<forwarded>' . Field::TEXT . ')"';

    public static function caddy(Proxies $proxies): LogFormat
    {
        $header = '\[(?<forwardedLines>(?:[ ,]++|' . self::STRING . ')*+)\]';

        return self::format([
            // An error's entry repeats the request.
            'logger' => '"(?!http\.log\.access)(*SKIP)(*F)',
            'ts' => self::TIME,
            'status' => self::STATUS,
            'request' => self::object([
                'remote_ip|remote_addr' => self::ADDRESS,
                'method' => self::METHOD,
                'uri' => '"' . Field::uri() . '"',
                'headers' => self::object(['(?i)' . \preg_quote($proxies->header, '~') => $header]),
            ]),
        ]);
    }

    public static function traefik(Proxies $proxies): LogFormat
    {
        // ClientHost is X-Forwarded-For, or the address again if there was none.
        $header = $proxies->useUsualHeader() ? 'ClientHost' : '(?i)request_' . \preg_quote($proxies->header, '~');

        return self::format([
            'ClientAddr' => '"' . Field::ADDRESS_AND_PORT . '"',
            $header => '(?!"\k<address>")' . self::FORWARDED,
            'StartUTC|StartLocal' => self::TIME,
            'RequestMethod' => self::METHOD,
            'RequestPath' => '"' . Field::uri() . '"',
            'DownstreamStatus' => self::STATUS,
        ]);
    }

    /**
     * nginx has no JSON of its own, so these are the formats whose members are named after its variables.
     *
     * @return list<LogFormat>
     */
    public static function nginx(Proxies $proxies): array
    {
        $members = [
            'remote_addr' => self::ADDRESS,
            'time_local|time_iso8601|msec|time|@?timestamp' => self::TIME,
            'status' => self::STATUS,
            Template::headerVariable($proxies->header) => self::FORWARDED,
        ];

        return [
            self::format($members + ['request' => '"' . Field::request() . '"']),
            self::format($members + ['request_method' => self::METHOD, 'request_uri' => '"' . Field::uri() . '"']),
        ];
    }

    /** @param array<string, string> $members */
    private static function format(array $members): LogFormat
    {
        $isComplete = '(?(<address>)|(*F))(?(<time>)|(*F))(?(<status>)|(*F))';
        $hasListForAddress = '\{[^{\n]*"remote_addr": *+"' . Field::ADDRESS . ',';

        return new LogFormat(self::object($members) . $isComplete . self::DEFINE_NESTED, $hasListForAddress);
    }

    /** @param array<string, string> $members patterns for names and their values. Other members are passed over. */
    private static function object(array $members): string
    {
        $end = ' *+(?:, *+|(?=\}))';
        $choices = '';
        foreach ($members as $name => $value) {
            $choices .= "\"(?:$name)\" *+: *+$value$end|";
        }
        $other = self::STRING . ' *+: *+(?:' . self::STRING . '|[\w.+-]++|(?&nested)|)';

        return "\\{ *+(?:$choices$other$end)*+\\}";
    }
}
