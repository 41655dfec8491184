<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Console;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Internal\Probe;
use RateLimiter\Rules;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;

final class KeyCommandsTest extends TestCase
{
    private const RULES = [
        'POST /login' => ['by' => ['ip' => '50/hour', 'input:email' => '2/hour']],
        '/api/*' => ['limit' => ['default' => '2/hour', 'pro' => '3/day']],
        '/sms' => ['by' => 'global', 'limit' => '5/hour'],
    ];

    #[DataProviderExternal(Stores::class, 'real')]
    public function testPeekResetAndBlockWorkOnTheAppsCounters(string $store): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn($store));
        $limiter->consume('user:1', '3/hour', 2);

        $peek = Run::on($dsn, 'peek', 'user:1', '3 per hour');
        self::assertSame([0, ''], [$peek->status, $peek->errors]);
        self::assertMatchesRegularExpression('~^allowed +1 of 3 +3\d{3} s +user:1 +3/hour$~m', $peek->output);
        self::assertTrue($limiter->consume('user:1', '3/hour')->allowed);

        $peek = new Run(['--dsn', $dsn, 'peek', 'user:1', '3/hour', '--json']);
        $key = $peek->json()['keys'][0];
        self::assertSame([1, false, 0], [$peek->status, $peek->json()['allowed'], $key['remaining']]);
        self::assertEqualsWithDelta(3600, $key['retry_after'], 120);

        self::assertSame(0, Run::on($dsn, 'reset', 'user:1', '3/hour')->status);
        self::assertSame(3, $limiter->peek('user:1', '3/hour')->remaining);

        self::assertSame(0, Run::on($dsn, 'block', 'user:1', '3/hour', '9000')->status);
        self::assertEqualsWithDelta(9000, $limiter->consume('user:1', '3/hour')->retryAfter, 120);
    }

    public function testResetEndsThisHostsCachedDenial(): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('redis', ['deny_cache' => 600]));
        for ($hit = 0; $hit < 100; $hit++) {
            $limiter->consume('flood', '1/hour');
        }
        self::assertLessThan(100, $limiter->stats()['round_trips']);

        Run::on($dsn, 'reset', 'flood', '1/hour');
        self::assertTrue($limiter->consume('flood', '1/hour')->allowed);
    }

    #[DataProviderExternal(Stores::class, 'real')]
    public function testRulesReachEveryPlanOfAClientAndNobodyElse(string $store): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn($store));
        $file = Run::rules(self::RULES);
        $charge = fn (string $path, string $client, ?string $plan = null) => $limiter
            ->consumeAll((new Rules(self::RULES))->limitsFor('GET', $path, $client, $plan));
        $charge('/sms', 'user:7');
        array_map(fn () => $charge('/api/a', 'user:7', 'pro'), range(1, 3));

        $peek = Run::on($dsn, 'peek', 'user:7', '--rules', $file);
        self::assertSame(1, $peek->status);
        self::assertMatchesRegularExpression('~^denied +0 of 3 .* /api/\*\|user:7 +3/day \(pro\)$~m', $peek->output);
        self::assertMatchesRegularExpression('~^allowed +4 of 5 .* /sms\|global +5/hour$~m', $peek->output);
        self::assertStringContainsString('POST /login: this leaves out buckets by a body field', $peek->errors);
        self::assertSame(0, Run::on($dsn, 'peek', 'user:7', '--rules', $file, '--plan', 'default')->status);

        Run::on($dsn, 'reset', '7', '--rules', $file);
        self::assertSame(2, $charge('/api/a', 'user:7', 'pro')->remaining);

        self::assertSame(0, Run::on($dsn, 'block', 'user:7', '600', '--rules', $file)->status);
        self::assertFalse($charge('/api/a', 'user:7')->allowed);
        self::assertFalse($charge('/api/a', 'user:7', 'pro')->allowed);
        self::assertTrue($charge('/api/a', 'user:8')->allowed);
        self::assertSame(3, $charge('/sms', 'user:8')->remaining);
    }

    public function testAClientMayBeTypedOrPastedFromTop(): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));
        $file = Run::rules(['/' => ['by' => ['client', 'ip'], 'limit' => '1/hour']]);
        foreach (['ann', 'ann@example.com', 'user:zoë', 'key:' . md5('a'), '192.0.2.1', '2001:db8::1'] as $client) {
            $limits = Rules::fromFile($file)->limitsFor('GET', '/', $client);
            $shown = array_map(fn ($key) => Rules::splitKey($key)['client'], array_keys($limits));
            $limiter->consumeAll($limits);
            foreach ([$client, ...$shown] as $name) {
                self::assertSame(0, Run::on($dsn, 'reset', $name, '--rules', $file)->status, $name);
                self::assertTrue($limiter->consumeAll($limits)->allowed, $name);
            }
        }
    }

    public function testAResetOrABlockStillCountsInALaterOutage(): void
    {
        $server = new RedisServer();
        $limiter = new \RateLimiter($dsn = $server->dsn());
        foreach (['freed', 'freed', 'held', 'held'] as $key) {
            $limiter->consume($key, '1/hour');
        }
        Run::on($dsn, 'reset', 'freed', '1/hour');
        Run::on($dsn, 'block', 'blocked', '1/hour', '600');
        $server->kill();

        $allowed = Script::run(
            'return array_map(fn ($key) => (new RateLimiter($dsn))->consume($key, "1/hour")->allowed, $keys);',
            ['dsn' => $dsn, 'keys' => ['freed', 'held', 'blocked']],
        );
        self::assertSame([true, false, false], $allowed);
    }

    public function testAnAccountLockedOutOfOneRuleIsFreed(): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));
        $rules = new Rules(self::RULES);
        $input = ['email' => 'ann@example.com'];
        $login = $rules->limitsFor('POST', '/login', '2001:db8::1', input: $input, name: 'shop');
        $api = $rules->limitsFor('GET', '/api', '2001:db8::1', name: 'shop');
        $limiter->consumeAll($login + $api, 2);

        $options = ['--rules', Run::rules(self::RULES), '--name=shop', '--input=email=Ann@Example.com', '--json'];
        $reset = Run::on($dsn, 'reset', '2001:DB8::ff', '--rule=POST /login', ...$options);

        self::assertSame(array_keys($login), array_column($reset->json()['keys'], 'key'));
        self::assertSame([true, false], [$limiter->consumeAll($login)->allowed, $limiter->consumeAll($api)->allowed]);
    }

    public function testAnOutageIsNeverAnsweredFromTheFallback(): void
    {
        $server = new RedisServer(password: 'hunter2');
        $limiter = new \RateLimiter($dsn = $server->dsn(['on_failure' => 'local']));
        $limiter->consume('a', '5/hour');
        $server->kill();

        foreach ([['peek', 'a', '5/hour'], ['reset', 'a', '5/hour'], ['block', 'a', '5/hour', '60']] as $arguments) {
            $run = Run::on($dsn, ...[...$arguments, '--json', '-vvv']);
            self::assertSame([3, ['error']], [$run->status, array_keys($run->json())]);
            self::assertStringContainsString("127.0.0.1:$server->port", $run->errors);
            self::assertStringNotContainsString('hunter2', $run->output . $run->errors);
        }
    }

    public function testNoMistakeShowsThePassword(): void
    {
        $server = new RedisServer(password: 'right');
        $dsn = Stores::withOptions("redis://:hunter2@127.0.0.1:$server->port");
        $mistakes = [
            ['peek', 'a', '5/hour', "--dsn=$dsn"],
            ['peek', 'a', '5/hour', "--dsn=$dsn&nonsense=1"],
            ['peek', 'a', '5/hour', "--dns=$dsn"],
            ['doctor', '--dsn', $dsn],
            ['stats', $dsn],
            [$dsn, 'stats'],
            ['peek', 'a', $dsn],
            ['stats', "unix://$server->socket?password=hunter2"],
        ];
        foreach ($mistakes as $arguments) {
            $run = new Run([...$arguments, '-vvv'], php: ['-d', 'zend.exception_ignore_args=0']);
            self::assertNotSame(0, $run->status);
            self::assertStringNotContainsString('hunter2', $run->output . $run->errors);
        }
    }

    public function testLookingLeavesNoFile(): void
    {
        $folder = TempDir::create();
        foreach ([['peek', 'a', '5/hour'], ['reset', 'a', '5/hour'], ['top'], ['stats']] as $arguments) {
            $run = Run::on("shm://$folder/typo", ...$arguments);
            self::assertSame([2, ''], [$run->status, $run->output]);
            self::assertStringContainsString('nothing has used this store', $run->errors);
        }
        $env = ['RATELIMITER_DSN' => Stores::dsn('redis', ['shm_dir' => $folder]), 'TMPDIR' => $folder];
        self::assertSame(0, (new Run(['peek', 'a', '5/hour'], $env))->status);
        self::assertSame(0, (new Run(['doctor'], $env))->status);
        self::assertSame(['.', '..'], scandir($folder));
    }

    public function testBlockMayComeBeforeTheAppsFirstRequest(): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));

        $block = Run::on($dsn, 'block', 'a', '5/hour', '600');

        self::assertStringContainsString('Made ' . Probe::path($limiter), $block->errors);
        self::assertFalse($limiter->consume('a', '5/hour')->allowed);
    }

    public static function mistakes(): array
    {
        return [
            'no store' => [['stats', '--dsn='], 'RATELIMITER_DSN'],
            'private store' => [['stats', '--dsn=memory://'], 'private'],
            'no limit' => [['reset', 'a'], 'a key and its limit'],
            'limit and rules' => [['reset', '7', '1/hour', '--rules=RULES'], 'a key and its limit'],
            'bad limit' => [['reset', 'a', '1,000/hour'], '1,000'],
            'empty key' => [['reset', '', '1/hour'], 'empty'],
            'no seconds' => [['block', 'a', '1/hour'], 'seconds'],
            'seconds with a unit' => [['block', 'a', '1/hour', '15m'], 'seconds'],
            'block too long' => [['block', 'a', '1/hour', '1e9'], '400 days'],
            'plan without rules' => [['reset', 'a', '1/hour', '--plan=pro'], '--plan needs --rules'],
            'mistyped address' => [['reset', '203.0.113.777', '--rules=RULES'], 'not an address'],
            'a whole key as a client' => [['reset', '/api/*|user:7', '--rules=RULES'], 'user:ID'],
            'unknown rule' => [['reset', '7', '--rules=RULES', '--rule=/x'], '/api/*'],
            'only a shared bucket' => [['block', '7', '60', '--rules=RULES', '--rule=/sms'], 'own'],
            'no rules file' => [['reset', '7', '--rules=missing.json'], 'missing.json'],
            'mistyped command' => [['rest', 'a', '1/hour'], 'reset'],
            'bad count' => [['top', '--rows=0'], '--rows'],
        ];
    }

    #[DataProvider('mistakes')]
    public function testAMistakeIsNamedAndChangesNothing(array $arguments, string $cause): void
    {
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));
        $limiter->consume('a', '1/hour');

        $run = Run::on($dsn, ...str_replace('RULES', Run::rules(self::RULES), $arguments));

        self::assertSame([2, ''], [$run->status, $run->output]);
        self::assertStringContainsString($cause, $run->errors);
        self::assertEqualsWithDelta(3600, $limiter->peek('a', '1/hour')->retryAfter, 120);
    }

    public function testSaysThatTheExtensionIsMissing(): void
    {
        $process = new Process([...Script::withoutExtension(), PHP_BINARY, Run::PROGRAM, 'stats']);

        self::assertSame(2, $process->wait());
        self::assertStringContainsString('extension is not enabled', $process->errors());
    }

    public function testRunsOnTheSystemsSymfonyToo(): void
    {
        if (!is_file('/usr/share/php/Symfony/Component/Console/autoload.php')) {
            self::markTestSkipped('The system has no Symfony Console.');
        }
        $limiter = new \RateLimiter($dsn = Stores::dsn('shm'));
        $limiter->consume('a', '5/hour');

        $php = ['-d', 'include_path=/usr/share/php', '-d', 'error_reporting=E_ALL&~E_DEPRECATED'];
        $run = new Run(['peek', 'a', '5/hour', '--json', '--dsn', $dsn], php: $php);

        self::assertSame(4, $run->json()['keys'][0]['remaining']);
    }
}
