<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\RedisServer;

/** Counts what some work costs: its time, and the reads and CPU of the servers. */
final class Meter
{
    private readonly array $reads;
    private readonly array $cpu;
    private readonly int $started;

    /** @param list<RedisServer> $servers */
    public function __construct(private readonly array $servers)
    {
        $this->reads = array_map(self::reads(...), $servers);
        $this->cpu = array_map(self::cpu(...), $servers);
        $this->started = hrtime(true);
    }

    public function stop(int $operations): Sample
    {
        $nanoseconds = hrtime(true) - $this->started;
        $since = fn ($read, $before) => array_map(fn ($server, $at) => $read($server) - $at, $this->servers, $before);
        $cpu = $since(self::cpu(...), $this->cpu);
        // Asking for the count is itself one read.
        $reads = array_sum($since(self::reads(...), $this->reads)) - count($this->servers);

        return $this->servers
            ? new Sample($nanoseconds / $operations, $reads / $operations, max($cpu) / $operations)
            : new Sample($nanoseconds / $operations);
    }

    private static function reads(RedisServer $server): int
    {
        preg_match('/^total_reads_processed:(\d+)/m', $server->call('INFO', 'stats'), $match);

        return (int) $match[1];
    }

    /** The scheduler's nanoseconds for the main thread, user and system. They are exact while it sleeps. */
    private static function cpu(RedisServer $server): int
    {
        return (int) file_get_contents("/proc/{$server->process->pid}/schedstat");
    }
}
