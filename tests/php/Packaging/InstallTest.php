<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Packaging;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;

/** `make install` for a PHP that is not Debian's, played by a php-config that names private folders. */
final class InstallTest extends TestCase
{
    private string $prefix;

    protected function setUp(): void
    {
        $this->prefix = TempDir::create();
    }

    public function testWithAFolderOfSettings(): void
    {
        $env = $this->phpConfig(scanned: "$this->prefix/conf.d");
        Checkout::script('install', env: $env);
        self::assertSame([200, 200, 429], Checkout::statuses($this->php(), Checkout::application()));

        Checkout::script('install', ['--remove'], $env);
        self::assertSame([], glob("$this->prefix/*/*"));
    }

    public function testWithOnlyAPhpIniTheOtherSettingsAreKept(): void
    {
        $settings = "precision=10\n[PATH=/elsewhere]\nprecision=12";
        file_put_contents("$this->prefix/php.ini", $settings);
        $env = $this->phpConfig(scanned: '');
        Checkout::script('install', env: $env);
        Checkout::script('install', env: $env);
        self::assertSame("extension=ratelimiter\n$settings", file_get_contents("$this->prefix/php.ini"));
        self::assertSame([200, 200, 429], Checkout::statuses($this->php(), Checkout::application()));

        Checkout::script('install', ['--remove'], $env);
        self::assertSame($settings, file_get_contents("$this->prefix/php.ini"));
        self::assertSame([], glob("$this->prefix/*/*"));
    }

    public function testALibraryThatPhpCannotLoadIsNotInstalled(): void
    {
        $env = ['EXTENSION' => TempDir::file('other.so', 'not a library')] + $this->phpConfig("$this->prefix/conf.d");
        $install = new Process([Checkout::ROOT . '/scripts/install'], $env);

        self::assertSame(1, $install->wait());
        self::assertStringContainsString('cannot load', $install->errors());
        self::assertSame([], glob("$this->prefix/*"));
    }

    private function phpConfig(string $scanned): array
    {
        $real = Checkout::phpConfig();
        $program = TempDir::file('php-config', <<<SH
            #!/bin/sh
            case $1 in
                --extension-dir) echo $this->prefix/extensions ;;
                --ini-path) echo $this->prefix ;;
                --ini-dir) echo $scanned ;;
                *) $real $1 ;;
            esac
            SH);
        chmod($program, 0755);

        return ['PHP_CONFIG' => $program];
    }

    private function php(): array
    {
        $env = ["PHPRC=$this->prefix", "PHP_INI_SCAN_DIR=$this->prefix/conf.d"];

        return ['env', ...$env, PHP_BINARY, '-d', "extension_dir=$this->prefix/extensions"];
    }
}
