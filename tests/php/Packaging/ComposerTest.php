<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Packaging;

use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\TempDir;

/** `composer require` from a git repository, with the network off. */
final class ComposerTest extends TestCase
{
    public function testTheLibraryAnswersWithA429(): void
    {
        $project = self::project(self::repository());
        self::require($project)->succeed();
        file_put_contents("$project/index.php", <<<'PHP'
            <?php
            require 'vendor/autoload.php';

            use Nyholm\Psr7\{Response, ServerRequest};
            use Psr\Http\Message\{ResponseInterface, ServerRequestInterface};

            $limiter = new RateLimiter('shm://' . __DIR__ . '/counters?size=1M');
            $handler = new class implements Psr\Http\Server\RequestHandlerInterface {
                public function handle(ServerRequestInterface $request): ResponseInterface { return new Response(); }
            };
            $middleware = new RateLimiter\Http\RateLimitMiddleware($limiter, '2/hour');
            $request = new ServerRequest('GET', '/', serverParams: $_SERVER);
            http_response_code($middleware->process($request, $handler)->getStatusCode());
            PHP);

        self::assertSame([200, 200, 429], Checkout::statuses([PHP_BINARY], "$project/index.php"));
        $peek = ['vendor/bin/ratelimiter', 'peek', 'k', '7/hour', "--dsn=shm://$project/counters"];
        self::assertStringContainsString('7 of 7', Process::run([PHP_BINARY, ...$peek], cwd: $project));
    }

    public function testAMissingExtensionIsNamed(): void
    {
        $project = self::project(self::repository());
        $refusal = self::require($project, Script::withoutExtension());
        self::assertNotSame(0, $refusal->wait());
        self::assertMatchesRegularExpression('/ext-ratelimiter .* missing from your system/', $refusal->errors());

        self::require($project)->succeed();
        $message = self::firstUse($project, Script::withoutExtension());
        self::assertMatchesRegularExpression('/needs the ratelimiter extension, .* has not loaded it/', $message);
    }

    public function testAnOldExtensionIsNamed(): void
    {
        $project = self::project(self::repository(needing: '99.0'));
        $refusal = self::require($project);
        self::assertNotSame(0, $refusal->wait());
        self::assertMatchesRegularExpression('/ext-ratelimiter \^99.0 .* wrong version/', $refusal->errors());

        self::require($project, options: ['--ignore-platform-req=ext-ratelimiter'])->succeed();
        self::assertMatchesRegularExpression('/version 99.0.0 or later, .* has version 0/', self::firstUse($project));
    }

    /** A git repository of the library as it is now, or as a later release that needs a newer extension. */
    private static function repository(?string $needing = null): string
    {
        $folder = TempDir::create();
        Process::run(['cp', '-r', 'composer.json', 'php', $folder], cwd: Checkout::ROOT);
        if ($needing !== null) {
            $now = ltrim(json_decode(file_get_contents("$folder/composer.json"))->require->{'ext-ratelimiter'}, '^');
            $edit = "/ratelimiter/s/$now/$needing/";
            Process::run(['sed', '-i', $edit, 'composer.json', 'php/src/requirements.php'], cwd: $folder);
        }
        $commit = 'git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm Release';
        Process::run(['sh', '-c', "git init -qb main && git add . && $commit"], cwd: $folder);

        return $folder;
    }

    /** An application that brings the PSR interfaces itself, and so needs no registry. */
    private static function project(string $repository): string
    {
        $needs = array_keys(json_decode(file_get_contents("$repository/composer.json"), true)['require']);
        $libraries = TempDir::file('libraries.php', '<?php require "' . Script::AUTOLOAD . '";');

        return dirname(TempDir::file('composer.json', json_encode([
            'repositories' => [['type' => 'git', 'url' => "file://$repository"], ['packagist.org' => false]],
            'replace' => array_fill_keys(preg_grep('~/~', $needs), '*'),
            'autoload' => ['files' => [$libraries]],
        ])));
    }

    private static function require(string $project, array $wrapper = [], array $options = []): Process
    {
        // Debian's Composer loads the system's libraries.
        $composer = [PHP_BINARY, '-d', 'include_path=/usr/share/php', Process::find('composer')];
        $env = ['COMPOSER_HOME' => TempDir::create(), 'COMPOSER_ALLOW_SUPERUSER' => '1', 'COMPOSER_NO_AUDIT' => '1'];
        $arguments = ['require', '--no-interaction', ...$options, 'ratelimiter/ratelimiter:dev-main'];

        return new Process([...$wrapper, ...$composer, ...$arguments], $env, $project);
    }

    private static function firstUse(string $project, array $wrapper = []): string
    {
        return Process::run([...$wrapper, PHP_BINARY, '-r', <<<'PHP'
            require 'vendor/autoload.php';
            class_exists('RateLimiter\Unknown');
            try {
                new RateLimiter\Http\RateLimitMiddleware(new RateLimiter('memory://'));
            } catch (Error $error) {
                echo $error->getMessage();
            }
            PHP], cwd: $project);
    }
}
