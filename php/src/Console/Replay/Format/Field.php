<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * Patterns for the fields of a line. Their named groups are the columns of a `LogFormat`.
 *
 * They rest on one fact: a server escapes quotes, backslashes, tabs and line breaks in a client's text.
 *
 * @internal
 */
final class Field
{
    public const ADDRESS = '(?:\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?'
        . '|[\da-fA-F]{0,4}+:[\da-fA-F]{0,4}+:[\da-fA-F.:]{0,45}(?:%\w++)?'
        . '|\[[\da-fA-F.:]++\](?::\d+)?|unix:)';
    public const ADDRESS_AND_PORT = '\[?+(?<address>' . self::ADDRESS . ')\]?:\d++';
    public const METHOD = '(?<method>[A-Za-z][A-Za-z_-]*+)';
    public const STATUS = '(?<status>\d{3}|-)';

    /** As `10/Oct/2023:13:55:36 +0000`, ISO 8601 with a zone, or Unix time in seconds or any finer unit. */
    public const TIME = '(?<time>(?:\d\d/\w{3}/\d{4}[: ]|\d{4}-\d\d-\d\d[T ])\d\d(?::[0-5]\d){2}(?:\.\d++)?'
        . ' ?(?:Z|[+-]\d\d:?\d\d)|\d{10}(?:\d{3}){0,3}(?:\.\d++)?)';

    /** A client's text, up to the next quote or tab. */
    public const TEXT = '(?:[^"\\\\\t\n]++|\\\\\S)*+';

    /** @param bool $isClosed whether a quote or a tab follows, so that the field takes all that it can */
    public static function text(bool $isClosed, string $without = ''): string
    {
        $plain = '[^"\\\\\t\n' . $without . ']';

        return $isClosed ? "(?:$plain++|\\\\\\S)*+" : "$plain*?(?:\\\\\\S$plain*?)*?";
    }

    /** A request line. One with no method and path matches too, and leaves those groups empty. */
    public static function request(bool $isClosed = true): string
    {
        return '(?:' . self::METHOD . ' ++' . self::target($isClosed, '# ') . '|' . self::text($isClosed) . ')';
    }

    /** A request's target on its own. The group `target` is empty unless it has a path. */
    public static function uri(bool $isClosed = true): string
    {
        return '(?:(?<target>' . self::target($isClosed, '#') . ')|' . self::text($isClosed) . ')';
    }

    public static function withoutGroups(string $pattern): string
    {
        return (string) \preg_replace('/\(\?<\w+>/', '(?:', $pattern);
    }

    private static function target(bool $isClosed, string $pathEnds): string
    {
        return '(?:(?i:https?)://[^/?\s"]*+|(?=\\\\?/))(?<path>' . self::text($isClosed, $pathEnds) . ')'
            . "(?:[$pathEnds]" . self::text($isClosed) . ')?';
    }
}
