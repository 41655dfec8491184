<?php

declare(strict_types=1);

namespace RateLimiter\Console\Host;

/**
 * A store's shared-memory file for this user, looked at without opening it.
 *
 * @internal
 */
final class SegmentFile
{
    public function __construct(public readonly string $path)
    {
    }

    public function exists(): bool
    {
        \clearstatcache();

        return \file_exists($this->path);
    }

    public function isUsable(): bool
    {
        return $this->exists() && \fileowner($this->path) === Process::ownUid();
    }

    /** Whether it is in a folder of its user's, as it is unless the DSN gives a path. */
    public function isNamed(): bool
    {
        return \preg_match('~/ratelimiter-\d+/[^/]+$~', $this->path) === 1;
    }

    public function absence(): string
    {
        return "There is no $this->path, so nothing has used this store as " . Process::userName(Process::ownUid())
            . ' on this host. Check the DSN, and run this as the app\'s user.';
    }

    /** Why the app's shared memory is out of this user's reach, if there is a sign that it is. */
    public function obstacle(): ?string
    {
        $own = Process::ownUid();
        foreach ($this->othersFiles() as $path => $uid) {
            $user = Process::userName($uid);

            return "Shared memory is per user, and $path belongs to $user, not " . Process::userName($own)
                . '. Run this as the app\'s user: sudo -u ' . \escapeshellarg($user);
        }

        return null;
    }

    /** @return iterable<string, int> what points to another user, with that user */
    private function othersFiles(): iterable
    {
        [$own, $folder, $exists] = [Process::ownUid(), \dirname($this->path), $this->exists()];
        if ($exists && !$this->isUsable()) {
            yield $this->path => (int) \fileowner($this->path);
        }
        if (!$exists && \is_dir($folder) && !\in_array(\fileowner($folder), [0, $own], true)) {
            yield $folder => (int) \fileowner($folder);
        }
        if (!$this->isNamed() || Process::using($this->path) !== []) {
            return;
        }
        $parent = \dirname($folder);
        foreach (\preg_grep('/^ratelimiter-\d+$/', @\scandir($parent) ?: []) ?: [] as $name) {
            $other = "$parent/$name";
            $twin = "$other/" . \basename($this->path);
            $uid = (int) @\fileowner($other);
            // An idle file of our own may be a leftover, but only a twin that is in use outweighs it.
            if ($uid !== $own && ($exists ? Process::using($twin) !== [] : \file_exists($twin))) {
                yield $twin => $uid;
            } elseif ($uid !== $own && !$exists && !\is_readable($other) && !self::isFpmUser($own)) {
                yield $other => $uid;
            }
        }
    }

    private static function isFpmUser(int $uid): bool
    {
        return \in_array($uid, \array_column(Process::fpmWorkers(), 'uid'), true);
    }
}
