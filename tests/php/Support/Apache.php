<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

use PHPUnit\Framework\Assert;

/** Apache with mod_php on loopback. It sends every path to one front controller. Skips where this PHP has no module. */
final class Apache
{
    private const MODULES = '/usr/lib/apache2/modules';

    public readonly int $port;
    public readonly Process $process;
    private readonly string $folder;

    /**
     * Root's workers run as `nobody`.
     *
     * @param array<string, string> $ini
     * @param string $config more directives
     */
    public function __construct(string $frontController, array $ini = [], int $workers = 4, string $config = '')
    {
        $modules = self::MODULES;
        $php = "$modules/libphp" . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION . '.so';
        if (!str_starts_with(PHP_BINARY, '/usr/bin/') || !is_file($php)) {
            Assert::markTestSkipped('This PHP has no module for Apache.');
        }
        $this->port = Port::free();
        $this->folder = $folder = TempDir::create();
        [$root, $name] = [dirname($frontController), basename($frontController)];
        $user = posix_geteuid() === 0 ? "User nobody\nGroup nogroup" : '';
        $lines = array_map(fn ($setting) => "$setting=\"$ini[$setting]\"\n", array_keys($ini));
        file_put_contents("$folder/php.ini", $lines);
        file_put_contents("$folder/apache.conf", <<<CONF
            LoadModule mpm_prefork_module $modules/mod_mpm_prefork.so
            LoadModule authz_core_module $modules/mod_authz_core.so
            LoadModule dir_module $modules/mod_dir.so
            LoadModule php_module $php
            $user
            ServerName localhost
            Listen 127.0.0.1:$this->port
            PidFile $folder/pid
            ErrorLog $folder/log
            PHPIniDir $folder
            StartServers $workers
            MinSpareServers $workers
            MaxRequestWorkers $workers
            KeepAlive Off
            DocumentRoot $root
            DirectoryIndex $name
            FallbackResource /$name
            <Files *.php>
                SetHandler application/x-httpd-php
            </Files>
            $config
            CONF);
        $command = [Process::find('apache2'), '-d', $folder, '-f', "$folder/apache.conf", '-D', 'FOREGROUND'];
        $this->process = new Process($command, orphanSignal: 'TERM');
        $this->process->await(fn () => $this->starts() > 0, 'it listened');
    }

    /** Starts PHP again in the same master, as `systemctl reload` does. */
    public function reload(): void
    {
        $starts = $this->starts();
        $this->process->signal(SIGUSR1);
        $this->process->await(fn () => $this->starts() > $starts, 'it was ready again');
    }

    private function starts(): int
    {
        return substr_count((string) @file_get_contents("$this->folder/log"), 'resuming normal operations');
    }
}
