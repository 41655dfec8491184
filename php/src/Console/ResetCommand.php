<?php

declare(strict_types=1);

namespace RateLimiter\Console;

/** @internal */
final class ResetCommand extends KeyCommand
{
    protected function configure(): void
    {
        parent::configure();
        $this->setDescription('Clear usage and any block');
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        $targets = self::targets($given, $screen, $given->text('limit'), withShared: false);
        $limiter = (new Store($given))->toChange();
        foreach ($targets as $target) {
            $limiter->reset($target->key, $target->limit);
        }

        return self::confirm($screen, 'reset', $targets);
    }
}
