<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Console\Doctor\Finding;
use RateLimiter\Console\Doctor\MemoryChecks;
use RateLimiter\Console\Doctor\RedisChecks;

/** @internal */
final class DoctorCommand extends Command
{
    protected function configure(): void
    {
        $this->setDescription('Check the store and this host\'s shared memory');
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        $store = new Store($given);
        $findings = [
            ...($store->isRedis ? (new RedisChecks($store->apart()))->run() : []),
            ...(new MemoryChecks($store))->run(),
        ];

        $isWell = !\in_array(Finding::FAILURE, \array_column($findings, 'status'), true);
        $rows = \array_map(static fn (Finding $it): array => [$it->status, $it->check, $it->detail], $findings);
        $screen->show(['ok' => $isWell, 'checks' => $findings], Screen::table($rows));

        return $isWell ? Status::Ok : Status::No;
    }
}
