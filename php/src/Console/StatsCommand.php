<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Internal\Probe;
use RateLimiter\Metrics;
use Symfony\Component\Console\Input\InputOption;

/** @internal */
final class StatsCommand extends Command
{
    protected function configure(): void
    {
        $this->setDescription('Show this host\'s counts');
        $this->addOption('prometheus', null, InputOption::VALUE_NONE, 'Answer in Prometheus\'s text format');
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        if ($given->has('prometheus') && $screen->isJson) {
            throw new \ValueError('Choose --json or --prometheus');
        }
        $limiter = (new Store($given))->host();
        if ($given->has('prometheus')) {
            $screen->verbatim(Metrics::prometheus($limiter));

            return Status::Ok;
        }

        [$stats, $memory] = [$limiter->stats(), Probe::segment($limiter)];
        $screen->show($stats + ['memory' => $memory], Screen::table([
            ['allowed', $stats['allowed']],
            ['denied', $stats['denied']],
            ['shed', $stats['shed']],
            ['degraded', $stats['degraded']],
            ['errors', $stats['errors']],
            ['evictions', $stats['evictions']],
            ['round trips', $stats['round_trips']],
            ['mean latency', \sprintf('%.3f ms', $stats['latency']['mean'] * 1e3)],
            ['counters', "{$memory['counters']} of {$memory['slots']}"],
            ['log entries', "{$memory['log_entries']} of {$memory['log_capacity']}"],
            ['file', (string) $memory['path']],
        ]));

        return Status::Ok;
    }
}
