<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use Symfony\Component\Console\Output\ConsoleOutputInterface;
use Symfony\Component\Console\Output\OutputInterface;

/**
 * Everything that the commands write. Nothing passes through Symfony's formatter, which would obey tags in
 * users' text.
 *
 * @internal
 */
final class Screen
{
    private const CLEAR_SCREEN = "\e[H\e[2J";
    private const CLEAR_LINE = "\r\e[K";

    private readonly OutputInterface $errors;
    private bool $showsProgress = false;

    public function __construct(private readonly OutputInterface $output, public readonly bool $isJson)
    {
        $this->errors = $output instanceof ConsoleOutputInterface ? $output->getErrorOutput() : $output;
    }

    public function isTerminal(): bool
    {
        return $this->output->isDecorated() && !$this->isJson;
    }

    /**
     * Writes the data as one line of JSON, or else the lines.
     *
     * @param array<string, mixed> $data
     * @param list<string> $lines
     */
    public function show(array $data, array $lines): void
    {
        $flags = \JSON_THROW_ON_ERROR | \JSON_UNESCAPED_SLASHES | \JSON_INVALID_UTF8_SUBSTITUTE;
        $text = $this->isJson ? \json_encode($data, $flags) : \implode("\n", \array_map(self::plain(...), $lines));
        $this->verbatim("$text\n");
    }

    /** For text that holds nothing of a user's. */
    public function verbatim(string $text): void
    {
        $this->output->write($text, false, OutputInterface::OUTPUT_RAW);
    }

    public function clear(): void
    {
        $this->verbatim($this->isTerminal() ? self::CLEAR_SCREEN : '');
    }

    /** A remark on standard error. */
    public function note(string $text): void
    {
        $this->errors->writeln(self::plain($text), OutputInterface::OUTPUT_RAW);
    }

    public function error(string $message): void
    {
        if ($this->isJson) {
            $this->show(['error' => $message], []);
        }
        $line = self::plain((string) \preg_replace('/\n\s*/', ' ', \trim($message)));
        $this->errors->writeln($line, OutputInterface::OUTPUT_RAW | OutputInterface::VERBOSITY_QUIET);
    }

    /** On a terminal each report replaces the last. */
    public function progress(string $text): void
    {
        $this->showsProgress = $this->errors->isDecorated();
        $this->errors->write($this->showsProgress ? self::CLEAR_LINE . $text : "$text\n");
    }

    public function endProgress(): void
    {
        $this->errors->write($this->showsProgress ? self::CLEAR_LINE : '');
    }

    /**
     * Lines with aligned columns.
     *
     * @param list<list<string|int>> $rows
     * @return list<string>
     */
    public static function table(array $rows): array
    {
        $plain = static fn (string|int $cell): string => self::plain((string) $cell);
        $rows = \array_map(static fn (array $row): array => \array_map($plain, $row), $rows);
        $widths = $lines = [];
        foreach ($rows as $row) {
            foreach ($row as $column => $cell) {
                $widths[$column] = \max($widths[$column] ?? 0, \mb_strwidth($cell));
            }
        }
        foreach ($rows as $row) {
            $line = '';
            foreach ($row as $column => $cell) {
                $line .= $cell . \str_repeat(' ', \max(0, ($widths[$column] ?? 0) - \mb_strwidth($cell)) + 2);
            }
            $lines[] = \rtrim($line);
        }

        return $lines;
    }

    /** Spells out whatever a terminal would act on or hide. */
    private static function plain(string $text): string
    {
        $spell = static fn (array $match): string => \sprintf('\u{%x}', (int) \mb_ord((string) $match[0]));

        return (string) \preg_replace_callback('/[\p{C}\p{Zl}\p{Zp}]/u', $spell, \mb_scrub($text));
    }
}
