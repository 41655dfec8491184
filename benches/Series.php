<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** All the rounds of one side. */
final class Series
{
    /** @var list<Sample> */
    public array $samples = [];
    public ?float $bytes = null;
    /** Times are what this side adds to that one's. */
    public ?self $baseline = null;

    public function __construct(public readonly string $name, public readonly Role $role)
    {
    }

    public function best(): float
    {
        return min(array_column($this->samples, 'time')) - $this->baseline?->best();
    }

    /** Null for what was not measured. */
    public function median(Figure $figure): ?float
    {
        return match ($figure) {
            Figure::Time => $this->medianOf('time') - $this->baseline?->medianOf('time'),
            Figure::Trips => $this->medianOf('trips'),
            Figure::RedisCpu => $this->medianOf('redisCpu'),
            Figure::Bytes => $this->bytes,
        };
    }

    private function medianOf(string $field): ?float
    {
        $values = array_column($this->samples, $field);
        sort($values);
        $last = count($values) - 1;

        return $values[0] === null ? null : ($values[intdiv($last, 2)] + $values[intdiv($last + 1, 2)]) / 2;
    }
}
