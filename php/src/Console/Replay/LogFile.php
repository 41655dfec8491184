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

    /** Null for a pipe. */
    public readonly ?int $size;
    public int $bytesRead = 0;

    /** @var resource */
    private $stream;

    /** @param string $name a path, never a URL, or `-` for standard input */
    public function __construct(public readonly string $name)
    {
        // PHP cannot follow the links under /dev that lead to a pipe.
        $path = match (true) {
            $name === '-', $name === '/dev/stdin' => 'php://stdin',
            \str_starts_with($name, '/dev/fd/') => 'php://fd/' . \basename($name),
            default => \str_starts_with($name, '/') ? $name : "./$name",
        };
        $this->stream = (\is_dir($path) ? false : @\fopen($path, 'rb'))
            ?: throw new \ValueError("$name: there is no such readable file");
        $this->size = (int) (\fstat($this->stream)['size'] ?? 0) ?: null;
    }

    /** @return \Generator<int, string> each ends with a line break */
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
        if ($start !== '') {
            yield "$start\n";
        }
    }

    /** @return \Generator<int, string> */
    private function blocks(): \Generator
    {
        $block = $this->read(2);
        if ($block === "\x1f\x8b") {
            yield from $this->inflated($block);

            return;
        }
        for (; $block !== ''; $block = $this->read(self::BLOCK_BYTES)) {
            yield $block;
        }
    }

    /**
     * PHP's gzip streams cannot read a pipe, and take a file that was cut short for a whole one.
     *
     * @return \Generator<int, string>
     */
    private function inflated(string $block): \Generator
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
                $block = $block === '' ? $this->read(self::GZIP_BLOCK_BYTES) : $block;
            } while (\inflate_get_status($member) !== \ZLIB_STREAM_END);
        }
    }

    private function read(int $bytes): string
    {
        $block = (string) \stream_get_contents($this->stream, $bytes);
        $this->bytesRead += \strlen($block);

        return $block;
    }
}
