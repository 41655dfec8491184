<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\RedisServer;

/** One way to do a row's work. */
final class Side
{
    /**
     * @param \Closure $run takes a list of keys, decides once for each, and returns how many it allowed and its
     *     last answer. The loop is inside, so that no call of the harness is timed with each decision.
     * @param \Closure $clear forgets the keys that it is given
     * @param ?RedisServer $server whose work and memory are counted
     * @param ?\Closure $fields turns an answer into the array of `Decision::toArray()`, or a part of it
     * @param int $passes how often a round repeats the keys, for a side that would be done too soon
     */
    public function __construct(
        public readonly string $name,
        public readonly Role $role,
        public readonly \Closure $run,
        public readonly \Closure $clear,
        public readonly ?RedisServer $server = null,
        public readonly ?\Closure $fields = null,
        public readonly int $passes = 1,
    ) {
    }

    public function with(mixed ...$changes): self
    {
        return new self(...$changes + get_object_vars($this));
    }

    /** `MEMORY USAGE` of all that its Redis holds, over that many keys. */
    public function bytesPerKey(int $keys): ?float
    {
        $script = "local sum = 0
            for _, key in ipairs(redis.call('KEYS', '*')) do
              sum = sum + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', '0')
            end
            return sum";
        $bytes = $this->server?->call('EVAL', $script, 0);

        return $bytes ? $bytes / $keys : null;
    }

    public function fieldsOf(mixed $answer): array
    {
        return match (true) {
            $this->fields !== null => ($this->fields)($answer),
            $answer instanceof \RateLimiter\Decision => $answer->toArray(),
            default => $answer,
        };
    }
}
