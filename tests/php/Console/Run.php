<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Console;

use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;

/** One finished run of the command. */
final class Run
{
    public const PROGRAM = __DIR__ . '/../../../php/bin/ratelimiter';

    public readonly int $status;
    public readonly string $output;
    public readonly string $errors;

    /** @param list<string> $php options for PHP itself */
    public function __construct(array $arguments, array $env = [], string $input = '', array $php = [])
    {
        $process = self::start($arguments, $env, $php);
        $process->write($input);
        $this->status = $process->wait();
        [$this->output, $this->errors] = [$process->output(), $process->errors()];
    }

    public static function on(string $dsn, string ...$arguments): self
    {
        return new self($arguments, ['RATELIMITER_DSN' => $dsn]);
    }

    public static function start(array $arguments, array $env = [], array $php = []): Process
    {
        $command = [PHP_BINARY, '-d', 'display_errors=stdout', '-d', 'error_reporting=-1', ...$php, self::PROGRAM];

        return new Process([...$command, ...$arguments], $env + ['RATELIMITER_DSN' => '']);
    }

    public static function rules(array $rules): string
    {
        return TempDir::file('limits.json', json_encode($rules));
    }

    public function json(): array
    {
        return json_decode($this->output, true) ?? throw new \RuntimeException($this->output . $this->errors);
    }
}
