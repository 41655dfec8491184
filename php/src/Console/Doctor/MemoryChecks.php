<?php

declare(strict_types=1);

namespace RateLimiter\Console\Doctor;

use RateLimiter\Console\Host\Process;
use RateLimiter\Console\Host\SegmentFile;
use RateLimiter\Console\Store;
use RateLimiter\Exception;
use RateLimiter\Internal\Probe;

/** @internal */
final class MemoryChecks
{
    /** A set fills before the whole table does. */
    private const CROWDED_PERCENT = 70;

    private readonly SegmentFile $file;

    public function __construct(private readonly Store $store)
    {
        $this->file = $store->file;
    }

    /** @return list<Finding> */
    public function run(): array
    {
        $obstacle = $this->file->obstacle();

        return $obstacle === null ? [$this->memory(), $this->fpm()] : [$this->fault('fpm', $obstacle)];
    }

    private function memory(): Finding
    {
        if (!$this->file->exists()) {
            return $this->room();
        }
        try {
            $limiter = $this->store->host();
            $segment = Probe::segment($limiter);
        } catch (Exception $error) {
            return $this->fault('memory', $error->getMessage());
        }
        $counters = \intdiv(100 * $segment['counters'], \max(1, $segment['slots']));
        $logs = \intdiv(100 * $segment['log_entries'], \max(1, $segment['log_capacity']));
        $evictions = $limiter->stats()['evictions'];
        [$size, $ceiling] = [\round($segment['bytes'] / (1 << 20), 1), \round($segment['ceiling'] / (1 << 20), 1)];

        return Finding::of(
            'memory',
            "{$this->file->path} ({$size}M of at most {$ceiling}M) has $counters% of its counters and $logs% of its "
                . "logs in use, and has evicted $evictions",
            match (true) {
                $segment['has_old_workers'] => 'it cannot grow until the workers of release 0.1.0 are restarted',
                $evictions > 0 || \max($counters, $logs) >= self::CROWDED_PERCENT
                    => 'raise the option "size", or give its folder more room',
                default => null,
            },
        );
    }

    /** Whether the app could make the file. */
    private function room(): Finding
    {
        $folder = \dirname($this->file->path);
        while ($this->file->isNamed() && !\file_exists($folder)) {
            $folder = \dirname($folder);
        }

        return \is_dir($folder) && \is_writable($folder)
            ? new Finding('memory', Finding::WARNING, $this->file->absence())
            : $this->fault('memory', "{$this->file->path} cannot be made: $folder is not a writable folder");
    }

    private function fpm(): Finding
    {
        $sharers = \array_filter(Process::using($this->file->path), static fn (Process $it): bool => $it->isFpmWorker);
        $workers = Process::fpmWorkers();
        $elsewhere = $this->elsewhere(\array_filter(
            $workers,
            static fn (Process $it): bool => !\in_array($it->pid, \array_column($sharers, 'pid'), true),
        ));
        $sameName = \array_filter(
            $elsewhere,
            fn (string $path): bool => \basename($path) === \basename($this->file->path),
            \ARRAY_FILTER_USE_KEY,
        );

        if ($sharers !== []) {
            $fact = 'this user sees the same segment as FPM (workers that have it open: ' . \count($sharers) . ')';
            $worry = $sameName === [] ? null : 'others count apart, in ' . \implode(', ', $sameName);

            return Finding::of('fpm', $fact, $worry);
        }
        if ($sameName !== []) {
            return $this->fault('fpm', 'FPM does not see this segment: it uses ' . \implode(', ', $sameName));
        }
        if ($workers === []) {
            return Finding::of('fpm', 'no FPM worker is to be seen from here');
        }
        $users = \array_map(Process::userName(...), \array_unique(\array_column($workers, 'uid')));

        return Finding::of('fpm', 'no FPM worker has this segment open', \sprintf(
            'they run as %s and this as %s%s',
            \implode(', ', $users),
            Process::userName(Process::ownUid()),
            $elsewhere === [] ? '' : ', and they use ' . \implode(', ', $elsewhere),
        ));
    }

    /**
     * The segments of those workers, as far as this user may see, described by path.
     *
     * @param array<Process> $workers
     * @return array<string, string>
     */
    private function elsewhere(array $workers): array
    {
        $segments = [];
        foreach ($workers as $worker) {
            foreach ($worker->segments() as $path) {
                $segments[$path] = "$path as " . Process::userName($worker->uid)
                    . ($path === $this->file->path ? ' (another mount: a container, or PrivateTmp)' : '');
            }
        }

        return $segments;
    }

    /** With Redis the counters are not here, so the commands on keys still work. */
    private function fault(string $check, string $detail): Finding
    {
        return new Finding($check, $this->store->isRedis ? Finding::WARNING : Finding::FAILURE, $detail);
    }
}
