<?php

declare(strict_types=1);

namespace RateLimiter\Console\Host;

/**
 * Another process on this host, as /proc shows it. It may end at any moment, or be closed to this user.
 *
 * @internal
 */
final class Process
{
    private function __construct(public readonly int $pid, public readonly int $uid, public readonly bool $isFpmWorker)
    {
    }

    public static function find(int $pid): ?self
    {
        $uid = [];
        if (\preg_match('/^Uid:\s+\d+\s+(\d+)/m', self::read("$pid/status"), $uid) !== 1) {
            return null;
        }

        return new self($pid, (int) $uid[1], \str_starts_with(self::read("$pid/cmdline"), 'php-fpm: pool'));
    }

    /** @return list<self> */
    public static function fpmWorkers(): array
    {
        $workers = [];
        foreach (\glob('/proc/[0-9]*', \GLOB_NOSORT) ?: [] as $folder) {
            $process = self::find((int) \basename($folder));
            if ($process !== null && $process->isFpmWorker) {
                $workers[] = $process;
            }
        }

        return $workers;
    }

    /**
     * The others that have this segment open. Each holds a lock on it, and anyone may read the list of locks,
     * whereas only root may read the maps of an FPM worker.
     *
     * @return list<self>
     */
    public static function using(string $file): array
    {
        $path = \realpath($file);
        if ($path === false) {
            return [];
        }
        $identity = self::device($path) . ':' . (int) @\fileinode($path);
        $locks = [];
        \preg_match_all("/FLOCK +ADVISORY +READ +(\d+) $identity /", self::read('locks'), $locks);
        $pids = \array_diff(\array_unique($locks[1] ?? []), [(string) \getmypid()]);

        return \array_values(\array_filter(\array_map(self::find(...), \array_map(\intval(...), $pids))));
    }

    public static function ownUid(): int
    {
        return \function_exists('posix_geteuid') ? \posix_geteuid() : (int) \fileowner('/proc/self');
    }

    /** A user's name, or the `#33` that sudo also takes. */
    public static function userName(int $uid): string
    {
        $user = \function_exists('posix_getpwuid') ? \posix_getpwuid($uid) : false;

        return $user === false ? "#$uid" : $user['name'];
    }

    /** @return list<string> the paths, in its own view of the files, of what it maps that may be a segment */
    public function segments(): array
    {
        $maps = [];
        \preg_match_all('~^\S+ rw-s \S+ \S+ \d+ +(/.*\.v\d+)$~m', self::read("$this->pid/maps"), $maps);

        return \array_values(\array_unique($maps[1] ?? []));
    }

    /** As the list of locks writes it. On btrfs and overlayfs, `stat` gives another number. */
    private static function device(string $path): string
    {
        [$device, $longest, $mounts] = ['', 0, []];
        \preg_match_all('/^\d+ \d+ (\d+):(\d+) \S+ (\S+)/m', self::read('self/mountinfo'), $mounts, \PREG_SET_ORDER);
        foreach ($mounts as [, $major, $minor, $folder]) {
            $start = \rtrim(\stripcslashes($folder), '/') . '/';
            if (\str_starts_with($path, $start) && \strlen($start) >= $longest) {
                [$device, $longest] = [\sprintf('%02x:%02x', (int) $major, (int) $minor), \strlen($start)];
            }
        }

        return $device;
    }

    private static function read(string $name): string
    {
        return (string) @\file_get_contents("/proc/$name");
    }
}
