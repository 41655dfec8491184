<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Guard;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Console\Run;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\TempDir;

/** No mistake in the rules or the settings takes a site down. */
final class MistakesTest extends TestCase
{
    #[DataProviderExternal(Site::class, 'servers')]
    public function testEditsApplyWithinASecondAndTheLastGoodRulesStay(string $server): void
    {
        $site = new Site($server, null);
        $answers = function (string $path) use ($site): array {
            usleep(600_000);

            return HttpClient::statuses($site->request($path), 16, 4);
        };

        self::assertSame([200 => 16], $answers('/closed'));
        $site->write('{"/closed": "0/hour"}');
        self::assertSame([429 => 16], $answers('/closed'));
        $site->write('{"/closed": {"limit": {"default": "1/s", "pro": "2/s"}}}');
        self::assertSame([429 => 16], $answers('/closed'));
        unlink($site->rulesFile);
        self::assertSame([429 => 16], $answers('/closed'));

        self::assertCount(3, $logged = $site->logged());
        self::assertStringContainsString('has no rules, and lets every request pass', $logged[0]);
        self::assertStringMatchesFormat('the guard keeps the last good rules: %s knows no plans', $logged[1]);
        self::assertStringContainsString('No such file', $logged[2]);

        $site->start();
        self::assertSame([429, 200], $site->statuses('/closed', '/open'));
        $site->write('{}');
        self::assertSame([200 => 16], $answers('/closed'));
    }

    #[DataProviderExternal(Site::class, 'servers')]
    public function testThisHostDecidesUnderAWrongDsn(string $server): void
    {
        $redis = new RedisServer();
        $redis->call('CONFIG', 'SET', 'requirepass', 'right');
        $refused = "redis://:s3cret@127.0.0.1:$redis->port?timeout=10&shm_dir=" . Site::openFolder();
        foreach (['redsi://:s3cret@127.0.0.1', 'memory://', 'shm://a?shm_dir=/dev/null', $refused] as $dsn) {
            $site = new Site($server, ['/*' => '5/hour'], ['ratelimiter.dsn' => $dsn]);

            self::assertSame([200 => 5, 429 => 15], HttpClient::statuses($site->request(), 20, 4), $dsn);
            self::assertCount(1, preg_grep('/own memory, because ratelimiter.dsn is wrong/', $site->logged()), $dsn);
            self::assertStringNotContainsString('s3cret', implode($site->logged()));
        }
    }

    #[TestWith(['ratelimiter.trusted_proxies', '10.0.0.0/33', 200, 'the guard is off: ratelimiter.trusted_proxies'])]
    #[TestWith(['ratelimiter.exempt', 'office', 200, 'the guard is off: ratelimiter.exempt'])]
    #[TestWith(['ratelimiter.headers', 'ietf', 429, 'the guard ignores ratelimiter.headers'])]
    #[TestWith(['ratelimiter.ipv6_prefix', 'many', 429, 'the guard ignores ratelimiter.ipv6_prefix'])]
    #[TestWith(['ratelimiter.refusal_headers', 'Vary', 429, 'the guard ignores ratelimiter.refusal_headers'])]
    #[TestWith(['ratelimiter.rules', '/dev/zero', 200, 'the guard has no rules'])]
    public function testAWrongSettingIsLoggedOnce(string $name, string $value, int $status, string $message): void
    {
        $site = new Site('built-in', ['/*' => '0/hour'], [$name => $value]);

        self::assertSame([$status => 12], HttpClient::statuses($site->request(), 12, 4));
        self::assertCount(1, $site->logged());
        self::assertStringStartsWith($message, $site->logged()[0]);
    }

    public function testAProxyThatIsCountedAsAClientIsLogged(): void
    {
        $site = new Site('built-in', ['/*' => '5/hour']);

        $site->send('/', ['X-Forwarded-For' => '203.0.113.7']);

        self::assertStringContainsString('add it to ratelimiter.trusted_proxies', $site->logged()[0]);
    }

    public function testCheckSaysWhatTheGuardWould(): void
    {
        $plans = Run::rules(['/a' => ['limit' => ['default' => '1/s']]]);
        $good = new Run(['check', Run::rules(['POST /login' => '5/15m']), '--json']);
        self::assertSame([0, ['POST /login']], [$good->status, $good->json()['rules']]);
        self::assertSame(0, (new Run(['check', $plans, '--middleware']))->status);

        $causes = [
            $plans => 'knows no plans. For a middleware, add --middleware',
            TempDir::file('limits.php', '<?php exit(0);') => 'must be JSON',
            TempDir::file('limits.json', '{"/a": "5/fortnight"}') => 'rule "/a"',
            TempDir::create() => 'no such readable file',
        ];
        foreach ($causes as $file => $cause) {
            $run = new Run(['check', $file]);
            self::assertSame(2, $run->status);
            self::assertStringContainsString($cause, $run->errors);
        }
    }
}
