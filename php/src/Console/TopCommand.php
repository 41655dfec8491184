<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Internal\Probe;
use RateLimiter\Rules;
use Symfony\Component\Console\Input\InputOption;

/** @internal */
final class TopCommand extends Command
{
    private const LONGEST_PAUSE = 60;

    protected function configure(): void
    {
        $this->setDescription('Show who is denied most on this host');
        $this->addOption('rows', null, InputOption::VALUE_REQUIRED, 'How many to show', '20');
        $this->addOption('once', null, InputOption::VALUE_NONE, 'Show one list, as is done off a terminal');
        $this->addOption('every', null, InputOption::VALUE_REQUIRED, 'Seconds between lists [default: 1]');
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        $rows = $given->count('rows');
        $pause = $given->has('every') ? $given->seconds('every') : 1.0;
        if ($pause > self::LONGEST_PAUSE) {
            throw new \ValueError('--every is at most ' . self::LONGEST_PAUSE . ' seconds, or denials would be missed');
        }
        $isLive = !$given->has('once') && ($given->has('every') || $screen->isTerminal());
        $store = new Store($given);
        if (!$isLive) {
            self::show($screen, $store->host(), $rows);

            return Status::Ok;
        }

        // PHP ignores SIGPIPE, so `top | head` would never end.
        if (\function_exists('pcntl_signal')) {
            \pcntl_signal(\SIGPIPE, \SIG_DFL);
        }
        while (true) {
            $limiter = $store->host();
            $screen->clear();
            self::show($screen, $limiter, $rows);
            \usleep(\max(0, (int) ($pause * 1e6)));
        }
    }

    private static function show(Screen $screen, \RateLimiter $limiter, int $count): void
    {
        $top = [];
        $rows = [['DENIED', 'RULE', 'CLIENT', 'LIMIT']];
        foreach (\array_slice(Probe::top($limiter), 0, $count) as $row) {
            $parts = Rules::splitKey($row['key']) ?? ['rule' => null, 'client' => $row['key']];
            $top[] = $row + $parts;
            $rows[] = [$row['denied'], $parts['rule'] ?? '-', $parts['client'], $row['limit']];
        }
        $title = ($top === [] ? 'No denials' : 'Denials') . ' on this host in this minute and the last';
        $screen->show(['top' => $top], [$title, ...($top === [] ? [] : ['', ...Screen::table($rows)])]);
    }
}
