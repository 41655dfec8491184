<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Packaging;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\TempDir;

/** Real installs into Debian's PHP, in a mount namespace that discards every change. */
final class DebianTest extends TestCase
{
    private const THROWAWAY_SYSTEM = <<<'SH'
        set -e
        mount -t tmpfs none "$0"
        mount -t tmpfs none /run
        for folder in /etc/php /usr/lib/php /usr/share/doc /var/lib/php /var/lib/dpkg /var/log; do
            mkdir -p "$0$folder/upper" "$0$folder/work"
            mount -t overlay -o "lowerdir=$folder,upperdir=$0$folder/upper,workdir=$0$folder/work" none "$folder"
        done
        exec "$@"
        SH;

    protected function setUp(): void
    {
        if (!str_starts_with(PHP_CONFIG_FILE_SCAN_DIR, '/etc/php/') || FpmPool::program() === null) {
            self::markTestSkipped('This is not Debian\'s PHP.');
        }
        if ((new Process([...self::throwawaySystem(), 'true']))->wait() !== 0) {
            self::markTestSkipped('This user may not mount overlays.');
        }
    }

    public function testMakeInstallAndUninstall(): void
    {
        $script = Checkout::ROOT . '/scripts/install';

        self::assertInstallsAndRemoves([$script], [$script, '--remove']);
    }

    public function testThePackage(): void
    {
        $file = Checkout::package('deb');

        // A trigger would restart the machine's own FPM.
        self::assertInstallsAndRemoves(
            ['dpkg', '--no-triggers', '--install', $file],
            ['dpkg', '--no-triggers', '--remove', strtok(basename($file), '_')],
        );
    }

    private static function assertInstallsAndRemoves(array $install, array $remove): void
    {
        $script = new Script(<<<'PHP'
            use RateLimiter\Tests\Packaging\Checkout;
            use RateLimiter\Tests\Support\{FpmPool, HttpClient, Nginx, Process};

            putenv('PHP_INI_SCAN_DIR');
            putenv('PHP_CONFIG=' . Checkout::phpConfig());
            $mentions = fn () => array_map(
                fn ($php) => substr_count(Process::run([$php, '-d', 'display_startup_errors=1', '-m']), 'ratelimiter'),
                [PHP_BINARY, FpmPool::program()],
            );
            Process::run($install);
            Process::run($install);
            $site = Nginx::serve(Checkout::application());
            $installed = [$mentions(), HttpClient::statuses($site->url(), 3)];
            Process::run($remove);
            return [...$installed, $mentions(), Process::run(['find', '/var/lib/php', '-name', 'ratelimiter'])];
            PHP, compact('install', 'remove'), wrapper: self::throwawaySystem());

        self::assertSame([[1, 1], [200 => 2, 429 => 1], [0, 0], ''], $script->result());
    }

    private static function throwawaySystem(): array
    {
        return ['unshare', '--mount', 'sh', '-c', self::THROWAWAY_SYSTEM, TempDir::create()];
    }
}
