<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Peer;

/** A limiter as a careful user of phpredis writes it: one EVALSHA of a script in lua/. */
final class LuaLimiter
{
    public function __construct(
        private readonly \Redis $redis,
        private readonly string $sha,
        private readonly int $limit,
        private readonly int $microseconds,
        private readonly string $prefix = 'rate_limit:',
    ) {
    }

    /** Takes a connection from phpredis's persistent pool. */
    public static function connect(int $port): \Redis
    {
        $redis = new \Redis();
        $redis->pconnect('127.0.0.1', $port, 1.0);

        return $redis;
    }

    public function consume(string $key): array
    {
        $arguments = [$this->prefix . $key, $this->limit, $this->microseconds];
        [$remaining, $milliseconds] = $this->redis->evalSha($this->sha, $arguments, 1);
        $reset = \intdiv($milliseconds + 999, 1000);

        return $remaining >= 0
            ? ['allowed' => true, 'remaining' => $remaining, 'reset' => $reset, 'retryAfter' => null]
            : ['allowed' => false, 'remaining' => 0, 'reset' => $reset, 'retryAfter' => $reset];
    }

    /** The same in a pipeline. The answer is built in place in both, since a call would slow the peer. */
    public function consumeEach(array $keys): array
    {
        $pipeline = $this->redis->pipeline();
        foreach ($keys as $key) {
            $pipeline->evalSha($this->sha, [$this->prefix . $key, $this->limit, $this->microseconds], 1);
        }
        $answers = [];
        foreach ($pipeline->exec() as [$remaining, $milliseconds]) {
            $reset = \intdiv($milliseconds + 999, 1000);
            $answers[] = $remaining >= 0
                ? ['allowed' => true, 'remaining' => $remaining, 'reset' => $reset, 'retryAfter' => null]
                : ['allowed' => false, 'remaining' => 0, 'reset' => $reset, 'retryAfter' => $reset];
        }

        return $answers;
    }
}
