<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\RedisServer;

/** Counts what some work costs: its time, and the reads and CPU of its Redis. */
final class Meter
{
    private readonly int $reads;
    private readonly int $cpu;
    private readonly int $started;

    public function __construct(private readonly ?RedisServer $server)
    {
        if ($server) {
            $this->reads = $this->reads();
            $this->cpu = $this->cpu();
        }
        $this->started = hrtime(true);
    }

    public function stop(int $operations): Sample
    {
        $time = (hrtime(true) - $this->started) / $operations;
        if (!$this->server) {
            return new Sample($time);
        }
        $cpu = $this->cpu() - $this->cpu;
        // Asking for the count is itself one read.
        $reads = $this->reads() - $this->reads - 1;

        return new Sample($time, $reads / $operations, $cpu / $operations);
    }

    private function reads(): int
    {
        preg_match('/^total_reads_processed:(\d+)/m', $this->server->call('INFO', 'stats'), $match);

        return (int) $match[1];
    }

    /** The scheduler's nanoseconds for the main thread, user and system. They are exact while it sleeps. */
    private function cpu(): int
    {
        return (int) file_get_contents("/proc/{$this->server->process->pid}/schedstat");
    }
}
