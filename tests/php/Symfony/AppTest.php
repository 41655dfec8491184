<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Symfony;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;

/** Requests through the framework and its firewall. */
final class AppTest extends TestCase
{
    private const WRONG = 'Invalid credentials.';
    private const THROTTLED = 'Too many failed login attempts, please try again in 15 minutes.';

    private Kernel $kernel;
    private mixed $exceptionHandler;

    protected function setUp(): void
    {
        $this->exceptionHandler = self::exceptionHandler();
    }

    /** The framework installs a handler and leaves it. */
    protected function tearDown(): void
    {
        while (self::exceptionHandler() !== $this->exceptionHandler) {
            restore_exception_handler();
        }
        unset($_ENV['RATELIMITER_DSN']);
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testAControllerLimitsEachAddress(string $store): void
    {
        $this->boot(Stores::dsn($store));
        $get = fn ($address) => $this->kernel->handle(Request::create('/api', server: ['REMOTE_ADDR' => $address]));
        $statuses = array_map(fn () => $get('203.0.113.1')->getStatusCode(), range(1, 102));

        self::assertSame([200 => 100, 429 => 2], array_count_values($statuses));
        self::assertSame('99', $get('203.0.113.2')->getContent());
    }

    public function testCodeWrittenForTheFactoryInterfaceGetsOurs(): void
    {
        if (!interface_exists(RateLimiterFactoryInterface::class)) {
            self::markTestSkipped('The interface came with Symfony 7.3.');
        }
        $this->boot('memory://');
        $factory = $this->kernel->getContainer()->get(UnchangedService::class)->anonymousApiLimiter;

        self::assertSame(99, $factory->create('key')->consume()->getRemainingTokens());
    }

    public function testFailuresLockANameAtAnAddress(): void
    {
        $this->boot('memory://');

        self::assertSame([self::WRONG => 3], $this->logins(3, 'ada', 'guess'));
        self::assertSame([self::WRONG => 2, self::THROTTLED => 1], $this->logins(3, 'ADA', 'guess'));
        self::assertSame([self::THROTTLED => 1], $this->logins(1, 'ada', 'secret'));
        self::assertSame(['Welcome' => 1], $this->logins(1, 'bob', 'secret'));
        self::assertSame(['Welcome' => 1], $this->logins(1, 'ada', 'secret', '203.0.113.2'));
    }

    public function testASuccessIsFreeAndClearsTheNameButNotTheAddress(): void
    {
        $this->boot('memory://');
        self::assertSame(['Welcome' => 30], $this->logins(30, 'bob', 'secret'));
        for ($round = 0; $round < 6; $round++) {
            self::assertSame([self::WRONG => 4], $this->logins(4, 'ada', 'guess'));
            self::assertSame(['Welcome' => 1], $this->logins(1, 'ada', 'secret'));
        }

        self::assertSame([self::WRONG => 1, self::THROTTLED => 1], $this->logins(2, 'bob', 'guess'));
    }

    public function testAnOutageFailsNoGoodLoginAndStillStopsGuesses(): void
    {
        $redis = new RedisServer();
        $this->boot($redis->dsn());
        $redis->kill();
        $log = ini_set('error_log', TempDir::create() . '/log');

        self::assertSame(['Welcome' => 7], $this->logins(7, 'ada', 'secret'));
        self::assertSame([self::WRONG => 5, self::THROTTLED => 1], $this->logins(6, 'ada', 'guess'));
        ini_set('error_log', $log);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testParallelRequestsAndGuessesGetExactlyTheLimit(string $store): void
    {
        $env = ['APP_PATH' => Kernel::project(), 'RATELIMITER_DSN' => Stores::dsn($store)];
        $nginx = Nginx::serve(__DIR__ . '/index.php', $env, pools: 2);
        $guesses = HttpClient::parallel(array_fill(0, 50, [
            'url' => $nginx->url('/login'),
            'method' => 'POST',
            'headers' => ['Content-Type' => 'application/json'],
            'body' => '{"username": "ada", "password": "guess"}',
        ]));

        self::assertEquals([self::WRONG => 5, self::THROTTLED => 45], self::answers(array_column($guesses, 'body')));
        self::assertSame([200 => 100, 429 => 30], HttpClient::statuses($nginx->url('/api'), 130));
    }

    private function boot(string $dsn): void
    {
        $_ENV['RATELIMITER_DSN'] = $dsn;
        $this->kernel = new Kernel(Kernel::project());
        $this->kernel->boot();
    }

    private function logins(int $times, string $username, string $password, string $address = '203.0.113.1'): array
    {
        $server = ['CONTENT_TYPE' => 'application/json', 'REMOTE_ADDR' => $address];
        $body = json_encode(compact('username', 'password'));
        $login = fn () => $this->kernel->handle(Request::create('/login', 'POST', server: $server, content: $body));

        return self::answers(array_map(fn () => $login()->getContent(), range(1, $times)));
    }

    /** How often each answer came. */
    private static function answers(array $bodies): array
    {
        return array_count_values(array_map(fn ($body) => json_decode($body)->error ?? $body, $bodies));
    }

    private static function exceptionHandler(): mixed
    {
        $handler = set_exception_handler(null);
        restore_exception_handler();

        return $handler;
    }
}
