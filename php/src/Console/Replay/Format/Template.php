<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * Makes a format of a template in nginx's variables, such as `$host $remote_addr [$time_local] "$request" $status`.
 *
 * A client can write anything but a quote or a tab, so those cut a line into sections for certain. Within a section
 * it can imitate the neighbouring fields. A line is therefore read only if the fields that matter fit in one way.
 *
 * @internal
 */
final class Template
{
    private const VARIABLE = '/\$(?|\{(\w+)\}|(\w+))/';
    /** The best first. `remote_host` stands for Apache's `%h`, which may be a name. */
    private const ADDRESSES = ['remote_addr', 'remote_host', 'realip_remote_addr', 'proxy_protocol_addr'];
    private const TIMES = ['time_local', 'time_iso8601', 'msec'];
    private const NUMBERS = [
        'status', 'body_bytes_sent', 'bytes_sent', 'request_length', 'request_time', 'msec', 'remote_port',
        'server_port', 'connection', 'connection_requests', 'pid',
    ];
    private const WORDS = ['host', 'server_name', 'server_addr', 'scheme', 'request_id', 'time_iso8601'];

    /** @var array<string, string> the variables that are still to be read, and what each is read as */
    private array $roles = [];
    private int $groups = 0;

    /** @param array<string> $variables */
    private function __construct(array $variables, Proxies $proxies)
    {
        $first = static fn (string ...$names): ?string
            => \array_values(\array_intersect($names, $variables))[0] ?? null;
        $lacks = static fn (string $what): \ValueError => new \ValueError("The format has no $what");

        $forwarded = $first(self::headerVariable($proxies->header))
            ?? ($proxies->areTrusted && $proxies->useUsualHeader() ? $first('proxy_add_x_forwarded_for') : null);
        $address = $first(...self::ADDRESSES);
        if ($address === null && ($forwarded === null || !$proxies->areTrusted)) {
            throw $lacks('address ($remote_addr, or %a)' . ($forwarded === null ? '' : '. Its forwarded header '
                . 'will do if every request came through your proxies: name them in --trusted-proxies'));
        }
        if ($forwarded !== null) {
            $this->roles[$forwarded] = $address === null ? 'chain' : 'forwarded';
        }
        if ($address !== null) {
            $this->roles[$address] = 'address';
        }
        $this->roles[$first(...self::TIMES) ?? throw $lacks('time with a zone ($time_local, or %t)')] = 'time';
        $this->roles[$first('status', 'original_status') ?? throw $lacks('status ($status, or %>s)')] = 'status';
        $this->roles += match (true) {
            $first('request') !== null => ['request' => 'request'],
            $first('request_method') !== null && $first('request_uri') !== null
                => ['request_method' => 'method', 'request_uri' => 'uri'],
            default => throw $lacks('request ($request, or $request_method and $request_uri; %r, or %m and %U)'),
        };
    }

    public static function compile(string $template, Proxies $proxies): LogFormat
    {
        if (\str_contains($template, "\n")) {
            throw new \ValueError('The format spreads a request over several lines');
        }
        $variables = [];
        \preg_match_all(self::VARIABLE, $template, $variables);
        $compiler = new self(\array_map(\strtolower(...), $variables[1]), $proxies);

        $sections = \preg_split('/(?<=["\t])/', \rtrim($template, ' ')) ?: [];

        return new LogFormat(\implode('', \array_map($compiler->section(...), $sections)));
    }

    public static function headerVariable(string $header): string
    {
        return 'http_' . \strtolower((string) \preg_replace('/\W/', '_', $header));
    }

    /** @param string $section with the quote or tab that closes it, unless it ends the line */
    private function section(string $section): string
    {
        $isClosed = \str_ends_with($section, '"') || \str_ends_with($section, "\t");
        $parts = \preg_split(self::VARIABLE, $section, flags: \PREG_SPLIT_DELIM_CAPTURE) ?: [];
        $patterns = $edges = [];
        foreach ($parts as $place => $part) {
            if ($place % 2 === 0) {
                $patterns[] = \preg_quote($part, '~');
                continue;
            }
            $variable = \strtolower($part);
            $role = $this->roles[$variable] ?? null;
            unset($this->roles[$variable]);
            $isLast = $isClosed && $place === \count($parts) - 2 && \strlen($parts[$place + 1]) === 1;
            $patterns[] = $role === null ? self::skipped($variable, $isLast) : self::read($role, $isLast);
            \array_push($edges, ...($role === null ? [] : [$place - 1, $place]));
        }
        $patterns[] = $isClosed ? '' : '(?=[ \r]*+$)';

        return \count($parts) > 3 && $edges !== []
            ? $this->inOneWay($patterns, $edges)
            : '(?>' . \implode('', $patterns) . ')';
    }

    /**
     * Matches the patterns, notes what is left of the line at each edge, and fails if any edge could lie elsewhere.
     *
     * @param list<string> $patterns
     * @param list<int> $edges the patterns whose ends matter
     */
    private function inOneWay(array $patterns, array $edges): string
    {
        $reading = $patterns;
        $noOther = '';
        // The text that opens a section cannot move.
        foreach (\array_filter($edges) as $edge) {
            $rest = 'rest' . $this->groups++;
            // Noting takes a pass over the line, so it waits until the section is known to fit.
            $fits = Field::withoutGroups(\implode('', \array_slice($patterns, $edge + 1)));
            $reading[$edge] .= "(?=$fits)(?=(?<$rest>.*+))";
            $other = \array_replace($patterns, [$edge => $patterns[$edge] . "(?!\\k<$rest>$)"]);
            $noOther .= '(?!' . Field::withoutGroups(\implode('', $other)) . ')';
        }
        $section = 'section' . $this->groups++;

        return "(?=(?<$section>" . \implode('', $reading) . "))$noOther\\k<$section>";
    }

    private static function read(string $role, bool $isLast): string
    {
        $address = '(?<address>' . Field::ADDRESS . ')';

        return match ($role) {
            'address' => $address,
            'forwarded' => '(?<forwarded>' . Field::text($isLast) . ')',
            // The nearest proxy wrote the last entry.
            'chain' => '(?:(?<forwarded>' . Field::text(false) . '), *+)?' . $address,
            'time' => Field::TIME,
            'status' => Field::STATUS,
            'request' => Field::request($isLast),
            'method' => '(?:' . Field::METHOD . '|[^\s"]*?)',
            default => Field::uri($isLast),
        };
    }

    private static function skipped(string $variable, bool $isLast): string
    {
        return match (true) {
            \in_array($variable, self::NUMBERS, true) => '(?:\d++(?:\.\d++)?|-|)',
            \in_array($variable, self::WORDS, true) => Field::text($isLast, ' '),
            // Apache writes an empty name as two quotes.
            $variable === 'remote_user' => '(?:""|' . Field::text($isLast) . ')',
            default => Field::text($isLast),
        };
    }
}
