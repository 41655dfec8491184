<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** One way to do a row's work. */
final class Side
{
    /**
     * @param \Closure $run takes a list of keys, decides once for each, and returns how many it allowed and its
     *     last answer. The loop is inside, so that no call of the harness is timed with each decision.
     * @param \Closure $clear forgets the keys that it is given
     * @param list<\RateLimiter\Tests\Support\RedisServer> $servers whose work is counted
     * @param ?\Closure $bytes what one of that many keys takes in the store
     * @param ?\Closure $fields turns an answer into the array of `Decision::toArray()`, or a part of it
     * @param int $passes how often a round repeats the keys, for a side that would be done too soon
     * @param int $slack by how much its `remaining` may be too low
     */
    public function __construct(
        public readonly string $name,
        public readonly Role $role,
        public readonly \Closure $run,
        public readonly \Closure $clear,
        public readonly array $servers = [],
        public readonly ?\Closure $bytes = null,
        public readonly ?\Closure $fields = null,
        public readonly int $passes = 1,
        public readonly int $slack = 0,
    ) {
    }

    public function with(mixed ...$changes): self
    {
        return new self(...$changes + get_object_vars($this));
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
