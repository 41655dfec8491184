<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use Symfony\Component\Console\Command\Command as SymfonyCommand;
use Symfony\Component\Console\Input\InputInterface;
use Symfony\Component\Console\Output\OutputInterface;

/** @internal */
abstract class Command extends SymfonyCommand
{
    abstract protected function answer(Arguments $given, Screen $screen): Status;

    final protected function execute(InputInterface $input, OutputInterface $output): int
    {
        $given = new Arguments($input);

        return $this->answer($given, new Screen($output, $given->has('json')))->value;
    }
}
