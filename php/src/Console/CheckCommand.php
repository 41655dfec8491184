<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Internal\Guard;
use RateLimiter\Rules;
use Symfony\Component\Console\Input\InputArgument;
use Symfony\Component\Console\Input\InputOption;

/** @internal */
final class CheckCommand extends Command
{
    protected function configure(): void
    {
        $this->setDescription('Test a rules file before it is put in place');
        $this->addArgument('file', InputArgument::REQUIRED, 'The rules file');
        $this->addOption('middleware', null, InputOption::VALUE_NONE, 'Allow what only the middleware can use');
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        $file = (string) $given->text('file');
        $path = \str_starts_with($file, '/') ? $file : (string) \getcwd() . "/$file";
        $dsn = $given->has('middleware') ? null : Guard::defaultDsn($path);
        if ($dsn !== null) {
            self::checkForGuard($path);
        }
        $names = \array_values(\array_unique(\array_column(Rules::fromFile($path)->compiled->outline(), 'rule')));

        $screen->show(['file' => $path, 'rules' => $names, 'default_dsn' => $dsn], [
            "$path is good. Its rules: " . (\implode(', ', $names) ?: 'none'),
            ...($dsn === null ? [] : ["Without ratelimiter.dsn, a guard with this path counts in $dsn"]),
        ]);

        return Status::Ok;
    }

    private static function checkForGuard(string $path): void
    {
        if (!\is_file($path) || !\is_readable($path)) {
            throw new \ValueError("$path: there is no such readable file");
        }
        // @mago-expect analysis:avoid-catching-error
        try {
            Guard::check((string) \file_get_contents($path));
        } catch (\ValueError $error) {
            $hint = \str_contains($error->getMessage(), 'the guard') ? '. For a middleware, add --middleware' : '';

            throw new \ValueError("$path: {$error->getMessage()}$hint", previous: $error);
        }
    }
}
