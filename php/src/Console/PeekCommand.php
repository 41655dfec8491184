<?php

declare(strict_types=1);

namespace RateLimiter\Console;

/** @internal */
final class PeekCommand extends KeyCommand
{
    protected function configure(): void
    {
        parent::configure();
        $this->setDescription('Show what is left of a limit, and charge nothing');
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        $targets = self::targets($given, $screen, $given->text('limit'), withShared: true);
        $limiter = (new Store($given))->toRead();

        $allowed = true;
        $keys = [];
        $rows = [['STATE', 'REMAINING', 'RESET', 'KEY', 'LIMIT']];
        foreach ($targets as $target) {
            $decision = $limiter->peek($target->key, $target->limit);
            $allowed = $allowed && $decision->allowed;
            $keys[] = $target->toArray() + [
                'allowed' => $decision->allowed,
                'capacity' => $decision->limit,
                'remaining' => $decision->remaining,
                'reset' => $decision->reset,
                'retry_after' => $decision->retryAfter,
                'violated' => $decision->violated(),
            ];
            $rows[] = [
                $decision->allowed ? 'allowed' : 'denied',
                "$decision->remaining of $decision->limit",
                "$decision->reset s",
                $target->key,
                $target->limitWithPlans(),
            ];
        }
        $screen->show(['allowed' => $allowed, 'keys' => $keys], Screen::table($rows));

        return $allowed ? Status::Ok : Status::No;
    }
}
