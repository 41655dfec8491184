<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use Random\Engine\Mt19937;
use Random\Randomizer;

/** The keys of one round, in order. Every round starts from an empty store. */
final class Workload
{
    /** @var list<string> */
    public readonly array $distinct;

    /**
     * @param list<string> $before hits that are made first, and not timed
     * @param list<string> $timed
     */
    public function __construct(public readonly int $limit, public readonly array $before, public readonly array $timed)
    {
        $this->distinct = array_keys(array_flip($before) + array_flip($timed));
    }

    /** That many keys in a seeded shuffle, each with `$before` hits behind it and `$hits` to be timed. */
    public static function spread(int $keys, int $limit, int $hits, int $before = 0): self
    {
        $names = self::keys($keys);

        return new self($limit, self::shuffled($names, $before), self::shuffled($names, $hits));
    }

    /** @return list<string> */
    public static function keys(int $count): array
    {
        return array_map(self::key(...), range(0, $count - 1));
    }

    public static function key(int $number): string
    {
        return 'user:' . (104_729 + 37 * $number);
    }

    public static function shuffled(array $keys, int $times = 1): array
    {
        return (new Randomizer(new Mt19937($times)))->shuffleArray(array_merge(...array_fill(0, $times, $keys)));
    }

    /** How many of the timed hits a right limiter allows, and what remains after the last. */
    public function expected(int $passes): array
    {
        $before = array_count_values($this->before);
        $hits = array_count_values($this->timed);
        $room = fn ($key) => max(0, $this->limit - ($before[$key] ?? 0));
        $allowed = 0;
        foreach ($hits as $key => $count) {
            $allowed += min($room($key), $count * $passes);
        }
        $last = $this->timed[array_key_last($this->timed)];

        return [$allowed, max(0, $room($last) - $hits[$last] * $passes)];
    }
}
