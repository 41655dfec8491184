<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** A row as measured. */
final class Result
{
    /** @param list<Series> $series ours first */
    public function __construct(public readonly Row $row, public readonly array $series)
    {
    }

    public function ours(): Series
    {
        return $this->series[0];
    }

    /** The peer that costs least. */
    public function peer(): ?Series
    {
        $peers = array_filter($this->series, fn ($series) => $series->role === Role::Peer);
        usort($peers, fn ($a, $b) => $this->cost($a) <=> $this->cost($b));

        return $peers[0] ?? null;
    }

    public function cost(Series $series): float
    {
        return $series->median($this->row->compared);
    }

    /** The peer's cost over ours. Noise can make an added cost negative, which gives 0. */
    public function ratio(): ?float
    {
        if ($this->peer() === null) {
            return null;
        }
        [$peer, $ours] = [$this->cost($this->peer()), $this->cost($this->ours())];

        return $peer > 0 && $ours > 0 ? $peer / $ours : 0;
    }
}
