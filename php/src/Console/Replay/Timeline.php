<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

/**
 * Puts the requests of some logs in order of time, in bounded memory.
 *
 * It holds back an amount of text and not a span of time, so one line from a wrong clock moves nothing else.
 *
 * @internal
 */
final class Timeline
{
    /** Between half of this and all of it is held back. */
    private const HELD_BYTES = 8 << 20;

    /** Requests that came after later ones had been given out. */
    public int $tooLate = 0;

    /** @var array<int, string> */
    private array $held = [];
    private int $heldBytes = 0;
    private int $reached = 0;

    /** @param list<LogFile> $files in any order */
    public function __construct(private readonly array $files, private readonly Parser $parser)
    {
    }

    /**
     * @param \Closure(): void $onProgress
     * @return \Generator<int, string> each second's requests, as `Parser` writes them
     */
    public function seconds(\Closure $onProgress): \Generator
    {
        foreach ($this->batches($onProgress) as $batch) {
            foreach ($batch as $second => $requests) {
                if ($second < $this->reached) {
                    $this->tooLate += \substr_count($requests, "\n");
                    continue;
                }
                $this->held[$second] ??= '';
                $this->held[$second] .= $requests;
                $this->heldBytes += \strlen($requests);
            }
            if ($this->heldBytes > self::HELD_BYTES) {
                yield from $this->release(self::HELD_BYTES >> 1);
            }
        }
        yield from $this->release(0);
    }

    /**
     * Always takes from the file that is furthest behind, which suits rotated logs and those of several servers.
     *
     * @param \Closure(): void $onProgress
     * @return \Generator<int, array<int, string>>
     */
    private function batches(\Closure $onProgress): \Generator
    {
        $starts = \array_map($this->start(...), $this->files);
        $readers = [];
        while ($starts !== []) {
            $file = (int) \array_search(\min($starts), $starts, true);
            if (isset($readers[$file])) {
                yield $readers[$file]->current() ?? [];
                $readers[$file]->next();
            }
            $reader = $readers[$file] ??= $this->parser->batches($this->files[$file]);
            $starts[$file] = self::earliest($reader);
            if (!$reader->valid()) {
                unset($starts[$file], $readers[$file]);
            }
            $onProgress();
        }
    }

    /** Looks into a file and closes it until its turn, since a balancer writes hundreds a day. */
    private function start(LogFile $file): int
    {
        return $file->size === null ? -1 : self::earliest((clone $this->parser)->batches($file));
    }

    /** @param \Generator<int, array<int, string>> $reader */
    private static function earliest(\Generator $reader): int
    {
        return \min(\array_keys($reader->current() ?? []) ?: [-1]);
    }

    /** @return \Generator<int, string> */
    private function release(int $bytesToKeep): \Generator
    {
        \ksort($this->held);
        foreach (\array_keys($this->held) as $second) {
            if ($this->heldBytes <= $bytesToKeep) {
                return;
            }
            $requests = $this->held[$second];
            unset($this->held[$second]);
            $this->heldBytes -= \strlen($requests);
            $this->reached = $second;
            yield $second => $requests;
        }
    }
}
