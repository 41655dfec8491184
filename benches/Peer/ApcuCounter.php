<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Peer;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Side;

/** A fixed window in one atomic call, the least that APCu can do. Its limit is numbers, so it parses nothing. */
final class ApcuCounter
{
    public function __construct(private readonly int $limit, private readonly int $seconds = Algorithm::PERIOD)
    {
    }

    public static function side(int $limit): Side
    {
        return new Side('APCu counter', Role::Peer, Loop::over(new self($limit)), fn () => apcu_clear_cache());
    }

    public function consume(string $key): array
    {
        $now = \time();
        $reset = $this->seconds - $now % $this->seconds;
        $end = $now + $reset;
        $remaining = $this->limit - \apcu_inc("$key:$end", 1, $stored, $reset);

        return $remaining >= 0
            ? ['allowed' => true, 'remaining' => $remaining, 'reset' => $reset, 'retryAfter' => null]
            : ['allowed' => false, 'remaining' => 0, 'reset' => $reset, 'retryAfter' => $reset];
    }
}
