<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Packaging;

use PHPUnit\Framework\Attributes\Group;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;

final class SourceArchiveTest extends TestCase
{
    #[Group('slow')]
    public function testItInstallsWithPhpize(): void
    {
        $folder = TempDir::create();
        $config = Checkout::phpConfig();
        Process::run(['tar', '-xf', Checkout::package('source'), '--strip-components=1'], cwd: $folder);
        $steps = [
            [str_replace('php-config', 'phpize', $config)],
            ['./configure', "--with-php-config=$config"],
            ['make'],
            ['make', 'install', "INSTALL_ROOT=$folder/root", 'CARGO=false'],
        ];
        foreach ($steps as $step) {
            Process::run($step, cwd: $folder, seconds: 3600);
        }

        $php = [PHP_BINARY, '-n', '-d', "extension=$folder/root" . PHP_EXTENSION_DIR . '/ratelimiter.so'];
        self::assertSame([200, 200, 429], Checkout::statuses($php, Checkout::application()));
    }
}
