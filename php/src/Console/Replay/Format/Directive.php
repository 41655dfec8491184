<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * Finds the template in nginx's `log_format` or Apache's `LogFormat`.
 *
 * @internal
 */
final class Directive
{
    private const START = '/^[ \t]*+(log_format|LogFormat)\s/mi';
    private const TOKEN = '/#[^\n]*+|(?|\'((?:[^\'\\\\]++|\\\\.)*+)\'|"((?:[^"\\\\]++|\\\\.)*+)"|([^\s;]++))|;/s';
    private const ESCAPES = ['\"' => '"', "\\'" => "'", '\\\\' => '\\', '\t' => "\t", '\n' => "\n"];

    private const APACHE_FIELD = '/%(?:%|[!\d,]*+([<>]?)(?:\{([^}]*+)\})?([<>]?)(\^..|[a-zA-Z]))/';
    /** Apache builds a time of its own layout from one field or several. */
    private const APACHE_TIME = '/%\{[^}]*+\}t(?:[. ]?%\{(?:\w++:)?(?:[mu]sec_frac|%[Tz]|%H:%M:%S)\}t)*+Z?/';
    private const APACHE_VARIABLES = [
        'a' => '${remote_addr}', 'h' => '${remote_host}', 'u' => '${remote_user}', 't' => '[${time_local}]',
        'r' => '${request}', 'm' => '${request_method}', 'U' => '${request_uri}', 's' => '${original_status}',
        'v' => '${server_name}', 'A' => '${server_addr}', 'p' => '${server_port}', 'b' => '${bytes_sent}',
        'B' => '${bytes_sent}', 'O' => '${bytes_sent}', 'I' => '${request_length}', 'D' => '${request_time}',
        'T' => '${request_time}',
    ];

    /**
     * @param string $text a configuration with one such directive, or the format's string alone
     * @return string in nginx's variables
     */
    public static function template(string $text): string
    {
        $text = \trim(\str_replace(["\u{feff}", "\r", "\\\n"], '', $text), " \n");
        $parts = \preg_split(self::START, $text, flags: \PREG_SPLIT_DELIM_CAPTURE) ?: [];
        if (\count($parts) > 3) {
            throw new \ValueError('--format holds several formats. Give only the one that wrote the log.');
        }

        return match (\strtolower($parts[1] ?? '')) {
            'log_format' => self::ofNginx(\array_slice(self::arguments($parts[2]), 1)),
            'logformat' => self::ofApache(self::arguments($parts[2])[0] ?? ''),
            default => self::ofString($text),
        };
    }

    private static function ofString(string $text): string
    {
        $isOneLine = !\str_contains($text, "\n");

        return match (true) {
            \str_starts_with($text, "'") => self::ofNginx(self::arguments($text)),
            $isOneLine && \str_contains($text, '$') => self::ofNginx([\strtr($text, self::ESCAPES)]),
            $isOneLine && \str_contains($text, '%') => self::ofApache(\strtr($text, self::ESCAPES)),
            default => throw new \ValueError('--format must be combined, caddy, traefik or alb, a log_format or a '
                . 'LogFormat, or a readable file that holds one. In a shell, keep a $ in single quotes.'),
        };
    }

    /** @return list<string> up to the semicolon, without quotes and comments */
    private static function arguments(string $text): array
    {
        $tokens = $arguments = [];
        \preg_match_all(self::TOKEN, $text, $tokens, \PREG_SET_ORDER);
        /** @var list<array{0: string, 1?: string}> $tokens */
        foreach ($tokens as $token) {
            if ($token[0] === ';') {
                break;
            }
            if (isset($token[1])) {
                $arguments[] = \strtr($token[1], self::ESCAPES);
            }
        }

        return $arguments;
    }

    /** @param list<string> $strings */
    private static function ofNginx(array $strings): string
    {
        if (\str_starts_with($strings[0] ?? '', 'escape=') && \array_shift($strings) === 'escape=none') {
            throw new \ValueError('With escape=none a client can forge any field, so such a log cannot be read');
        }

        // A variable ends with its string.
        return \implode('', \preg_replace('/\$(\w+)/', '\${$1}', $strings) ?? []);
    }

    private static function ofApache(string $format): string
    {
        $format = \str_replace('%U%q', '%U', $format);
        $format = (string) \preg_replace_callback(self::APACHE_TIME, self::apacheTime(...), $format);

        return (string) \preg_replace_callback(self::APACHE_FIELD, self::apacheField(...), $format);
    }

    /** @param array<array-key, string> $match */
    private static function apacheTime(array $match): string
    {
        $hasZone = \preg_match('/%[zs]|[{:][mu]?sec\}|(?<!%)Z/', $match[0]) === 1;
        $time = $hasZone ? '${time_local}' : '${other}';

        return \str_contains($match[0], '[') ? "[$time]" : $time;
    }

    /** @param array<array-key, string> $match */
    private static function apacheField(array $match): string
    {
        if ($match[0] === '%%') {
            return '%';
        }
        [, $before, $argument, $after, $letter] = $match;

        return match (true) {
            $letter === 'i' => '${' . Template::headerVariable($argument) . '}',
            $letter === 's' && "$before$after" === '>' => '${status}',
            $argument === 'c' && \in_array($letter, ['a', 'h'], true) => '${realip_remote_addr}',
            default => self::APACHE_VARIABLES[$letter] ?? '${other}',
        };
    }
}
