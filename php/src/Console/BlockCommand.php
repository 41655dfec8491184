<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use Symfony\Component\Console\Input\InputArgument;

/** @internal */
final class BlockCommand extends KeyCommand
{
    protected function configure(): void
    {
        parent::configure();
        $this->setDescription('Deny a key or a client for some seconds');
        $this->addArgument('seconds', InputArgument::OPTIONAL, 'For how long; a longer block stays as it is');
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        // With no limit before them, the seconds arrive in its place.
        $hasLimit = $given->has('seconds');
        $seconds = $given->seconds($hasLimit ? 'seconds' : 'limit');
        $targets = self::targets($given, $screen, $hasLimit ? $given->text('limit') : null, withShared: false);
        $store = new Store($given);
        $isNew = !$store->isRedis && !$store->file->exists();
        $limiter = $store->toChange(mayCreate: true);
        foreach ($targets as $target) {
            $limiter->block($target->key, $target->limit, $seconds);
        }
        if ($isNew) {
            $screen->note("Made {$store->file->path}, which nothing had used. Only this user's processes see it.");
        }

        return self::confirm($screen, "blocked for $seconds s", $targets);
    }
}
