<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** All the rounds of one side. */
final class Series
{
    /** @param list<Sample> $samples */
    public function __construct(
        public readonly string $name,
        public readonly Role $role,
        public array $samples = [],
        public ?float $bytes = null,
    ) {
    }

    public function best(): float
    {
        return min(array_column($this->samples, 'time'));
    }

    /** @param string $field of a Sample */
    public function median(string $field = 'time'): ?float
    {
        $values = array_column($this->samples, $field);
        sort($values);
        $last = count($values) - 1;

        return $values[0] === null ? null : ($values[intdiv($last, 2)] + $values[intdiv($last + 1, 2)]) / 2;
    }
}
