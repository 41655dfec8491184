<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\Process;

/** Places processes on cores. A child starts where its parent is. */
final class Cores
{
    /** @var list<int> those that this run may use */
    public readonly array $all;
    /** Where PHP runs. */
    public readonly int $home;
    /** Another core, if there is one. */
    public readonly int $other;

    public function __construct()
    {
        preg_match('/^Cpus_allowed_list:\s*(.*)/m', file_get_contents('/proc/self/status'), $match);
        $ranges = array_map(fn ($range) => array_map(intval(...), explode('-', $range)), explode(',', $match[1]));
        $this->all = array_merge(...array_map(fn ($ends) => range($ends[0], end($ends)), $ranges));
        [$this->other, $this->home] = [$this->all[0], max($this->all)];
    }

    public function pin(int $pid, int ...$cores): void
    {
        Process::run(['taskset', '--all-tasks', '--pid', '--cpu-list', implode(',', $cores), (string) $pid]);
    }

    /** Gives what the work returns. The processes that it starts stay on those cores. */
    public function on(array $cores, \Closure $work): mixed
    {
        $this->pin(getmypid(), ...$cores);
        try {
            return $work();
        } finally {
            $this->pin(getmypid(), $this->home);
        }
    }
}
