<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

/**
 * Reads a file or a pipe, plain or gzipped, in runs of whole lines.
 *
 * @internal
 */
final class LogFile
{
    /** A longer line is given as an unreadable one. Servers refuse requests long before this. */
    private const MAX_LINE_BYTES = 1 << 17;
    private const BLOCK_BYTES = 1 << 16;
    /** Deflate expands at most about a thousandfold. */
    private const GZIP_BLOCK_BYTES = 1 << 10;

    /** Null for a pipe, which can be read only once. */
    public readonly ?int $size;
    public int $bytesRead = 0;

    private readonly string $path;

    /** @param string $name a path, never a URL, or `-` for standard input */
    public function __construct(public readonly string $name)
    {
        // PHP cannot follow the links under /dev that lead to a pipe.
        $this->path = match (true) {
            $name === '-', $name === '/dev/stdin' => 'php://stdin',
            \str_starts_with($name, '/dev/fd/') => 'php://fd/' . \basename($name),
            default => \str_starts_with($name, '/') ? $name : "./$name",
        };
        $this->size = \is_file($this->path) ? (int) \filesize($this->path) : null;
    }

    /**
     * The file is open only for as long as the generator lives.
     *
     * @return \Generator<int, string> each ends with a line break
     */
    public function lines(): \Generator
    {
        $start = '';
        $isTooLong = false;
        foreach ($this->blocks() as $block) {
            if ($isTooLong) {
                $block = (string) \strstr($block, "\n");
                $isTooLong = $block === '';
            }
            $end = \strrpos($block, "\n");
            if ($end !== false) {
                yield $start . \substr($block, 0, $end + 1);
                $start = \substr($block, $end + 1);
            } else {
                $start .= $block;
            }
            if (\strlen($start) > self::MAX_LINE_BYTES) {
                [$start, $isTooLong] = ['?', true];
            }
        }
    }

    /** @return \Generator<int, string> each has enough text to tell a format by, and the last ends a line */
    private function blocks(): \Generator
    {
        $stream = (\is_dir($this->path) ? false : @\fopen($this->path, 'rb'))
            ?: throw new \ValueError("$this->name: there is no such readable file");
        $this->bytesRead = 0;
        $start = $this->read($stream, 2);
        $text = '';
        foreach ($start === "\x1f\x8b" ? $this->inflated($stream, $start) : $this->plain($stream, $start) as $block) {
            if ($block !== '' && \strlen($text) >= self::BLOCK_BYTES) {
                yield $text;
                $text = '';
            }
            $text .= $block;
        }
        yield $text === '' || \str_ends_with($text, "\n") ? $text : "$text\n";
    }

    /**
     * @param resource $stream
     * @return \Generator<int, string>
     */
    private function plain(mixed $stream, string $block): \Generator
    {
        for (; $block !== ''; $block = $this->read($stream, self::BLOCK_BYTES)) {
            yield $block;
        }
    }

    /**
     * PHP's gzip streams cannot read a pipe, and take a file that was cut short for a whole one.
     *
     * @param resource $stream
     * @return \Generator<int, string>
     */
    private function inflated(mixed $stream, string $block): \Generator
    {
        $damaged = new \ValueError("$this->name: the gzip data is damaged or cut short");
        // A file may hold several members, one after another.
        while ($block !== '') {
            $member = \inflate_init(\ZLIB_ENCODING_GZIP) ?: throw $damaged;
            do {
                $before = \inflate_get_read_len($member);
                $text = $block === '' ? false : @\inflate_add($member, $block);
                yield $text === false ? throw $damaged : $text;
                $block = \substr($block, \inflate_get_read_len($member) - $before);
                $block = $block === '' ? $this->read($stream, self::GZIP_BLOCK_BYTES) : $block;
            } while (\inflate_get_status($member) !== \ZLIB_STREAM_END);
        }
    }

    /** @param resource $stream */
    private function read(mixed $stream, int $bytes): string
    {
        $block = (string) \stream_get_contents($stream, $bytes);
        $this->bytesRead += \strlen($block);

        return $block;
    }
}
