<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

use PHPUnit\Framework\Assert;

/** A php-fpm master with one pool. Skips the test where this PHP has no FPM. */
final class FpmPool
{
    public readonly string $socket;
    public readonly Process $process;
    private readonly string $folder;

    /**
     * @param array<string, string> $env what `getenv()` gives in the workers
     * @param array<string, string> $ini
     * @param string $config more directives for the pool
     */
    public function __construct(array $env = [], int $workers = 4, array $ini = [], string $config = '')
    {
        $program = self::program() ?? Assert::markTestSkipped('This PHP has no FPM.');
        $this->folder = TempDir::create();
        $this->socket = "$this->folder/fpm.sock";
        file_put_contents("$this->folder/fpm.conf", <<<CONF
            [global]
            error_log = $this->folder/log
            [pool]
            listen = $this->socket
            listen.mode = 0666
            listen.backlog = 1024
            pm = static
            pm.max_children = $workers
            clear_env = no
            $config
            CONF);
        $command = [$program, '--nodaemonize', '--allow-to-run-as-root', '--fpm-config', "$this->folder/fpm.conf"];
        foreach ($ini + ['log_errors' => '1', 'error_log' => "$this->folder/log"] as $name => $value) {
            array_push($command, '-d', "$name=$value");
        }
        $this->process = new Process($command, $env, orphanSignal: 'TERM');
        $this->awaitStart(1);
    }

    public static function program(): ?string
    {
        $beside = dirname(PHP_BINARY, 2) . '/sbin/php-fpm';
        $programs = [$beside . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION, $beside];

        return current(array_filter($programs, is_executable(...))) ?: null;
    }

    /** Replaces the master and every worker, as `systemctl reload` does. */
    public function reload(): void
    {
        $starts = $this->starts();
        $this->process->signal(SIGUSR2);
        $this->awaitStart($starts + 1);
    }

    /** FPM's log and PHP's error log. */
    public function log(): string
    {
        return (string) @file_get_contents("$this->folder/log");
    }

    private function starts(): int
    {
        return substr_count($this->log(), 'ready to handle connections');
    }

    private function awaitStart(int $number): void
    {
        $this->process->await(fn () => $this->starts() >= $number, 'it was ready');
    }
}
