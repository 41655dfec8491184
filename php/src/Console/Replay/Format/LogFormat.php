<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * One layout of a log's lines.
 *
 * @internal
 * @psalm-type Columns = array{
 *     address: list<string>, time: list<string>, method: list<string>, path: list<string>, status: list<string>,
 *     forwarded: list<string>
 * }
 */
final class LogFormat
{
    private const NO_LINES
        = ['address' => [], 'time' => [], 'method' => [], 'path' => [], 'status' => [], 'forwarded' => []];

    private readonly string $regex;

    /**
     * @param string $line a pattern made of `Field`s
     * @param ?string $doubt a pattern for the start of a line that shows a detected format to be the wrong one
     */
    public function __construct(string $line, private readonly ?string $doubt = null)
    {
        $this->regex = '~(*LF)^(?:\xEF\xBB\xBF)?' . $line . '[ \r]*+$~m';
        if (@\preg_match($this->regex, '') === false) {
            throw new \ValueError('The format is too long');
        }
    }

    /**
     * @param string $text whole lines
     * @return Columns of the lines that can be read, still escaped. The method is empty where there is no request.
     */
    public function columns(string $text): array
    {
        $matches = [];
        if (\preg_match_all($this->regex, $text, $matches) === false) {
            return $this->columnsLineByLine($text);
        }

        /** @var array<array-key, list<string>> $groups */
        $groups = $matches;
        foreach (\array_keys($groups['target'] ?? [], '', true) as $withoutPath) {
            $groups['method'][$withoutPath] = '';
        }
        // A header of several lines is a list of strings, which loses its quotes.
        $groups['forwarded'] ??= isset($groups['forwardedLines'])
            ? \preg_replace('/\\\\.(*SKIP)(*F)|"/', '', $groups['forwardedLines'])
            : \array_fill(0, \count($groups['time']), '');

        /** @var Columns */
        return \array_intersect_key($groups, self::NO_LINES);
    }

    public function isDisprovedBy(string $text): bool
    {
        return $this->doubt !== null && \preg_match("~(*LF)^(?:$this->doubt)~m", $text) === 1;
    }

    /**
     * For when a line takes PCRE past its limits, so that it spoils no other.
     *
     * @return Columns
     */
    private function columnsLineByLine(string $text): array
    {
        $lines = \explode("\n", $text, -1);
        $columns = \array_map($this->columns(...), \count($lines) > 1 ? $lines : []);

        /** @var Columns */
        return \array_merge_recursive(self::NO_LINES, ...$columns);
    }
}
