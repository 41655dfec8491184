<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Packaging;

use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;

/** What the tests of installing share. */
final class Checkout
{
    public const ROOT = __DIR__ . '/../../..';

    /** An application that needs the extension alone, and admits two requests. */
    public static function application(): string
    {
        return TempDir::file('index.php', <<<'PHP'
            <?php
            $limiter = new RateLimiter('shm://' . __DIR__ . '/counters?size=1M');
            http_response_code($limiter->consume('k', '2/hour')->allowed ? 200 : 429);
            PHP);
    }

    /** The statuses of three requests to PHP's own server, started by that command. */
    public static function statuses(array $php, string $application): array
    {
        $address = '127.0.0.1:' . Port::free();
        $server = new Process([...$php, '-S', $address, $application]);
        $server->await(fn () => Port::accepts("tcp://$address"), 'it listened');

        return array_map(fn () => HttpClient::send("http://$address/")->status, range(1, 3));
    }

    /** The php-config of the PHP that runs the tests. */
    public static function phpConfig(): string
    {
        return preg_replace('/php([\d.]*)$/', 'php-config$1', PHP_BINARY);
    }

    /** Runs one of scripts/ from elsewhere, and returns its output. */
    public static function script(string $name, array $arguments = [], array $env = []): string
    {
        $command = [self::ROOT . "/scripts/$name", ...$arguments];

        return trim(Process::run($command, $env + ['PHP_CONFIG' => self::phpConfig()], TempDir::create()));
    }

    /** Builds a package and returns its path. */
    public static function package(string $kind): string
    {
        return self::script('package', [$kind], ['DIST' => TempDir::create()]);
    }
}
