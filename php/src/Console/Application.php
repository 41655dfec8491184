<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\StoreException;
use Symfony\Component\Console\Application as SymfonyApplication;
use Symfony\Component\Console\Input\ArgvInput;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Input\InputOption;
use Symfony\Component\Console\Output\OutputInterface;

/**
 * The `ratelimiter` command.
 *
 * @internal
 */
final class Application extends SymfonyApplication
{
    public function __construct()
    {
        parent::__construct('ratelimiter', (string) \phpversion('ratelimiter'));
        $this->setAutoExit(false);
        $this->getDefinition()->addOptions([
            new InputOption('dsn', null, InputOption::VALUE_REQUIRED, 'The store [default: $RATELIMITER_DSN]'),
            new InputOption('json', null, InputOption::VALUE_NONE, 'Answer in JSON'),
        ]);
        $this->addCommands([
            new PeekCommand('peek'),
            new ResetCommand('reset'),
            new BlockCommand('block'),
            new TopCommand('top'),
            new StatsCommand('stats'),
            new DoctorCommand('doctor'),
            new ReplayCommand('replay'),
            new CheckCommand('check'),
        ]);
    }

    /** An error is its message alone, at any verbosity, since a trace may hold the DSN. */
    public function doRun(InputInterface $input, OutputInterface $output): int
    {
        // Otherwise a mistyped command would offer to run the nearest one.
        $input->setInteractive(false);
        try {
            self::refuseStrayPassword($input instanceof ArgvInput ? $_SERVER['argv'] : []);

            return parent::doRun($input, $output);
        } catch (\Throwable $error) {
            (new Screen($output, $input->hasParameterOption('--json', true)))->error($error->getMessage());

            return ($error instanceof StoreException ? Status::Unreachable : Status::Mistake)->value;
        }
    }

    /**
     * Any other argument may be repeated in a message or an answer.
     *
     * @param array<array-key, string> $arguments
     */
    private static function refuseStrayPassword(array $arguments): void
    {
        $previous = '';
        foreach ($arguments as $argument) {
            $isInPlace = $previous === '--dsn' || \str_starts_with($argument, '--dsn=');
            if (!$isInPlace && \preg_match('~(redis|valkey|unix)[\w+]*://.*(@|password=)~is', $argument) === 1) {
                throw new \ValueError('A DSN goes after --dsn, or in the variable RATELIMITER_DSN');
            }
            $previous = $argument;
        }
    }
}
