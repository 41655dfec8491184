<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** A row as measured. */
final class Result
{
    /**
     * @param list<Series> $series
     * @param ?float $target the least ratio that is wanted
     * @param bool $ofMemory the ratio is of bytes, and the target also asks for no more Redis CPU than the peer's
     */
    public function __construct(
        public readonly string $title,
        public readonly array $series,
        public readonly ?float $target = null,
        public readonly bool $ofMemory = false,
    ) {
    }

    public function ours(): Series
    {
        return $this->fastest(Role::Ours);
    }

    public function peer(): ?Series
    {
        return $this->fastest(Role::Peer);
    }

    /** As `ratio`, of the best rounds. It is the steadier of the two on a busy machine. */
    public function bestRatio(): ?float
    {
        $peers = array_filter($this->series, fn ($series) => $series->role === Role::Peer);

        return $peers && !$this->ofMemory
            ? self::divide(min(array_map(fn ($peer) => $peer->best(), $peers)), $this->ours()->best())
            : null;
    }

    /** The fastest peer's median over ours. */
    public function ratio(): ?float
    {
        return match (true) {
            $this->peer() === null => null,
            $this->ofMemory => $this->peer()->bytes / $this->ours()->bytes,
            default => self::divide($this->peer()->median(), $this->ours()->median()),
        };
    }

    public function isMet(): ?bool
    {
        return $this->target === null ? null : $this->ratio() >= $this->target
            && (!$this->ofMemory || $this->ours()->median('redisCpu') <= $this->peer()->median('redisCpu'));
    }

    /** Noise can make an added cost negative. That meets no target. */
    private static function divide(float $peer, float $ours): float
    {
        return $peer > 0 && $ours > 0 ? $peer / $ours : 0;
    }

    private function fastest(Role $role): ?Series
    {
        $series = array_filter($this->series, fn ($series) => $series->role === $role);
        usort($series, fn ($a, $b) => $a->median() <=> $b->median());

        return $series[0] ?? null;
    }
}
