<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Symfony;

use Composer\InstalledVersions;
use Psr\Log\NullLogger;
use RateLimiter\Tests\Support\TempDir;
use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Bundle\SecurityBundle\SecurityBundle;
use Symfony\Component\Config\Loader\LoaderInterface;
use Symfony\Component\DependencyInjection\ContainerBuilder;
use Symfony\Component\HttpKernel\Kernel as HttpKernel;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;
use Symfony\Component\Security\Core\User\InMemoryUser;

/**
 * A real Symfony app, wired by the YAML of docs/symfony.md, on the store in the variable RATELIMITER_DSN. Its users
 * are ada and bob, whose password is `secret`.
 */
final class Kernel extends HttpKernel
{
    public function __construct(private readonly string $folder)
    {
        parent::__construct('prod', false);
    }

    /** A project whose container is compiled. */
    public static function project(): string
    {
        static $folder;
        if ($folder === null) {
            // Compiling needs this class, which comes with Composer itself where it installed nothing.
            class_exists(InstalledVersions::class) || require '/usr/share/php/Composer/InstalledVersions.php';
            $folder = TempDir::create();
            preg_match_all('/^```yaml\n(.*?)^```/ms', file_get_contents(__DIR__ . '/../../../docs/symfony.md'), $yaml);
            file_put_contents("$folder/limiters.yaml", $yaml[1][0]);
            file_put_contents("$folder/login.yaml", $yaml[1][1]);
            file_put_contents("$folder/routes.yaml", <<<'YAML'
                api: { path: /api, controller: RateLimiter\Tests\Symfony\Controller::api }
                login: { path: /login, controller: RateLimiter\Tests\Symfony\Controller::login }
                YAML);
            (new self($folder))->boot();
        }

        return $folder;
    }

    public function registerBundles(): iterable
    {
        return [new FrameworkBundle(), new SecurityBundle()];
    }

    public function getProjectDir(): string
    {
        return $this->folder;
    }

    public function registerContainerConfiguration(LoaderInterface $loader): void
    {
        $loader->load(function (ContainerBuilder $container) {
            $container->loadFromExtension('framework', [
                'secret' => 'not a secret',
                'http_method_override' => false,
                'handle_all_throwables' => true,
                'php_errors' => ['log' => true],
                'router' => ['resource' => "$this->folder/routes.yaml", 'utf8' => true],
            ]);
            $user = ['password' => 'secret'];
            $container->loadFromExtension('security', [
                'password_hashers' => [InMemoryUser::class => 'plaintext'],
                'providers' => ['users' => ['memory' => ['users' => ['ada' => $user, 'bob' => $user]]]],
                'firewalls' => ['main' => ['stateless' => true, 'json_login' => ['check_path' => '/login']]],
            ]);
            $container->register('logger', NullLogger::class);
            $container->autowire(Controller::class)->setPublic(true);
            if (interface_exists(RateLimiterFactoryInterface::class)) {
                $container->autowire(UnchangedService::class)->setPublic(true);
            }
        });
        $loader->load("$this->folder/limiters.yaml");
        $loader->load("$this->folder/login.yaml");
    }
}
