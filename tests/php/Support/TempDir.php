<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** Folders that are removed when the test run ends. */
final class TempDir
{
    private const VARIABLE = 'RATELIMITER_TEST_DIR';

    public static function create(): string
    {
        return self::make(self::root() . '/');
    }

    /** Writes a file into a new folder and returns its path. */
    public static function file(string $name, string $content): string
    {
        $path = self::create() . "/$name";
        file_put_contents($path, $content);

        return $path;
    }

    /** The folder of the whole run, shared with child processes. */
    public static function root(): string
    {
        if (getenv(self::VARIABLE) === false) {
            $root = self::make(sys_get_temp_dir() . '/ratelimiter-test-');
            putenv(self::VARIABLE . "=$root");
            $owner = getmypid();
            register_shutdown_function(static function () use ($root, $owner): void {
                if (getmypid() === $owner) {
                    Process::stopAll();
                    exec('rm -rf ' . escapeshellarg($root));
                }
            });
        }

        return getenv(self::VARIABLE);
    }

    private static function make(string $prefix): string
    {
        $path = $prefix . bin2hex(random_bytes(5));
        mkdir($path, 0755);

        return $path;
    }
}
