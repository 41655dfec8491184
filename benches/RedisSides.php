<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Bench\Peer\Phpredis;

/** Ours and phpredis's scripts, for each kind of work on one Redis. Each method takes a limit. */
final class RedisSides
{
    public const BATCH = 1000;

    /** @param int $hotHits how many timed hits the workloads of `flood` and `lease` have */
    public function __construct(
        public readonly Store $store,
        private readonly Algorithm $algorithm,
        private readonly int $hotHits,
    ) {
    }

    /** Each batch names every key once. */
    public static function batches(int $count): Workload
    {
        return new Workload(240, [], array_merge(...array_fill(0, $count, Workload::keys(self::BATCH))));
    }

    public function hit(int $limit): array
    {
        $text = $this->algorithm->limit($limit);
        // `consume` admits to a leaky bucket only while nothing is queued.
        $ours = $this->algorithm === Algorithm::Queue ? Ours::reserve(...) : Ours::consume(...);

        return [$ours($this->store, $text), ...$this->peers(fn ($peer) => $peer->consume($limit))];
    }

    public function threeLimits(int $limit): array
    {
        $limits = [1 => $limit, 3 => 2 * $limit, 12 => 4 * $limit];
        $text = implode('; ', array_map($this->algorithm->limit(...), $limits, array_keys($limits)));

        return [Ours::consume($this->store, $text), ...$this->peers(fn ($peer) => $peer->consumeSeveral($limits))];
    }

    public function bulk(int $limit): array
    {
        return [
            Ours::each($this->store, $this->algorithm->limit($limit), self::BATCH),
            ...$this->peers(fn ($peer) => $peer->pipeline($limit, self::BATCH)),
        ];
    }

    /** Ours goes on for long enough that the cached denial runs out and is fetched again. */
    public function flood(int $limit): array
    {
        [$ours, $peer] = $this->hit($limit);

        return [$ours->with(passes: intdiv(1_500_000, $this->hotHits)), $peer];
    }

    /** Ours starts with no lease, and spends 50,000 hits. */
    public function lease(int $limit): array
    {
        $ours = Ours::consume($this->store, $this->algorithm->limit($limit), ['lease' => 0.1]);
        // A bucket under a lease is first raised by what may drain meanwhile.
        $slack = $this->algorithm === Algorithm::Bucket ? 2 : 0;

        return [$ours->with(passes: intdiv(50_000, $this->hotHits), slack: $slack), $this->hit($limit)[1]];
    }

    private function peers(\Closure $side): array
    {
        return array_map($side, Phpredis::all($this->store, $this->algorithm));
    }
}
