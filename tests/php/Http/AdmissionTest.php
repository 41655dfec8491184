<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Nyholm\Psr7\Response;
use PHPUnit\Framework\Attributes\DataProviderExternal;
use RateLimiter\Decision;
use RateLimiter\StoreException;
use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\RedisCluster;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;

final class AdmissionTest extends HttpTestCase
{
    protected function tearDown(): void
    {
        ini_restore('error_log');
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testARefundIsForItsOwnRuleAlone(string $store): void
    {
        $this->limiter = Stores::limiter($store);
        $middleware = $this->middleware(['/*' => '9/hour', '/a' => ['limit' => '2/hour', 'refundWhen' => [200]]]);

        self::assertSame(5, self::admitted($middleware, '/a', 5));
        self::assertSame(2, self::admitted($middleware, '/a', 5, 401));
        self::assertSame(2, self::admitted($middleware, '/b', 5));
    }

    public function testARefundCallableSeesTheResponseAndAnExceptionKeepsTheCharge(): void
    {
        $signedIn = fn ($response) => $response->hasHeader('Set-Cookie');
        $middleware = $this->middleware(['/' => ['limit' => '2/hour', 'refundWhen' => $signedIn]]);
        self::send($middleware, answer: fn () => new Response(302, ['Set-Cookie' => 'a=b']));
        $failing = fn () => throw new \DomainException('down');
        self::assertThrows(\DomainException::class, 'down', fn () => self::send($middleware, answer: $failing));

        self::assertSame(1, self::admitted($middleware, '/', 3, 302));
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testConcurrency(string $store): void
    {
        $this->limiter = Stores::limiter($store);
        $middleware = $this->middleware(['/{id}' => ['concurrency' => 2, 'limit' => '5/hour']]);
        $nested = function () use ($middleware, &$nested, &$depth) {
            $depth++;

            return self::send($middleware, "/$depth", $nested);
        };
        $third = self::send($middleware, '/0', $nested);

        self::assertSame([2, 429, '1'], [$depth, $third->getStatusCode(), $third->getHeaderLine('Retry-After')]);
        self::assertSame(3, self::admitted($middleware, '/0', 9), 'A refused permit charges nothing.');
    }

    public function testAPermitIsReleasedAfterAnExceptionOrADenial(): void
    {
        $middleware = $this->middleware(['/*' => ['concurrency' => 1], '/closed' => '0/hour']);
        $failing = fn () => throw new \DomainException('down');
        self::assertThrows(\DomainException::class, 'down', fn () => self::send($middleware, answer: $failing));

        self::assertSame([429, 200, 200], self::statuses($middleware, ['/closed', '/', '/']));
    }

    public function testAPermitIsReleasedWhenTheScriptExitsOrDies(): void
    {
        $dsn = Stores::dsn('shm');
        $this->limiter = new \RateLimiter($dsn);
        foreach (['exit(1)', 'str_repeat("x", 1 << 30)'] as $end) {
            $script = new Script(<<<PHP
                ini_set('memory_limit', '64M');
                \$rules = ['/' => ['concurrency' => 1, 'by' => 'global']];
                (new RateLimiter\\Http\\RateLimitMiddleware(new RateLimiter(\$dsn), \$rules))->process(
                    new Nyholm\\Psr7\\ServerRequest('GET', '/'),
                    new RateLimiter\\Tests\\Http\\Handler(fn () => $end),
                );
                PHP, ['dsn' => $dsn]);
            $script->process->wait();

            $middleware = $this->middleware(['/' => ['concurrency' => 1, 'by' => 'global']]);
            self::assertSame([200], self::statuses($middleware, ['/']), $end);
        }
        self::assertSame(4, $this->limiter->stats()['allowed']);
    }

    public function testARefusedPermitIsADecisionForOnDeniedAndTheLog(): void
    {
        $records = new Records();
        $onDenied = fn ($request, Decision $decision) => new Response($decision->allowed ? 200 : 418);
        $middleware = $this->middleware(['/' => ['concurrency' => 0]], logger: $records, onDenied: $onDenied);
        $response = self::send($middleware);

        self::assertSame([418, false], [$response->getStatusCode(), $response->hasHeader('Retry-After')]);
        self::assertSame('/#concurrency', $records->at('notice')[0]['rule']);
    }

    public function testAShadowIsRefundedWithItsRule(): void
    {
        $records = new Records();
        $rule = ['limit' => '9/hour', 'shadow' => '1/hour', 'refundWhen' => 200];
        $middleware = $this->middleware(['/' => $rule], logger: $records);
        self::admitted($middleware, '/', 3);
        self::admitted($middleware, '/', 3, 401);

        self::assertCount(2, $records->at('info'));
    }

    public function testAQueueHoldsARequestForAtMostMaxWait(): void
    {
        $middleware = $this->middleware([
            '/queue' => ['limit' => '20/second queue 9', 'maxWait' => 0.12],
            '/slow' => '1/2s queue 9',
            '/bucket' => '20/second burst 1',
        ]);
        $start = hrtime(true);

        // The store's clock stands still, so they wait 0, 50 and 100 ms.
        self::assertSame(3, self::admitted($middleware, '/queue', 5));
        self::assertGreaterThanOrEqual(0.15e9, hrtime(true) - $start);
        self::assertSame(1, self::admitted($middleware, '/slow', 2));
        self::assertSame(1, self::admitted($middleware, '/bucket', 2));
        self::assertSame(1, self::admitted($this->middleware('20/second queue 9', maxWait: 0), '/', 2));
    }

    public function testOnFailureOverridesTheStoresChoice(): void
    {
        foreach ([['limit' => '1/hour'], ['concurrency' => 1]] as $rule) {
            $rules = ['/allow' => $rule + ['onFailure' => 'allow'], '/deny' => $rule + ['onFailure' => 'deny']];
            foreach (['local', 'allow', 'deny', 'throw'] as $choice) {
                $this->useDeadRedis($choice);
                $statuses = self::statuses($this->middleware($rules), ['/allow', '/allow', '/deny']);
                self::assertSame([200, 200, 503], $statuses, $choice);
            }
        }
    }

    public function testOnFailureIsCountedAsWhatItDecided(): void
    {
        foreach ([['limit' => '99/hour'], ['concurrency' => 1]] as $rule) {
            foreach ([['local', 'deny', 0], ['allow', 'deny', 0], ['deny', 'allow', 10]] as [$store, $own, $allowed]) {
                $this->useDeadRedis($store);
                $middleware = $this->middleware(['/' => $rule + ['onFailure' => $own]]);

                self::assertSame($allowed, self::admitted($middleware, '/', 10));
                $stats = $this->limiter->stats();
                self::assertSame([$allowed, 10 - $allowed], [$stats['allowed'], $stats['denied']], "$store, $own");
            }
        }
    }

    public function testAllowDoesNotOverruleAShardThatAnswers(): void
    {
        ini_set('error_log', '/dev/null');
        $cluster = new RedisCluster(2);
        $this->limiter = new \RateLimiter($cluster->dsn(['timeout' => 2, 'deny_cache' => 0]));
        $rule = ['by' => ['client', 'ip'], 'limit' => '1/hour', 'onFailure' => 'allow'];
        $middleware = $this->middleware(['/' => $rule]);
        self::assertSame([200], self::statuses($middleware, ['/']));
        $holdsTheAddress = $cluster->primaries[0]->call('KEYS', '*from:*') !== [];
        $cluster->primaries[(int) $holdsTheAddress]->kill();

        $neighbours = array_map(fn ($user) => self::request(user: $user), range(1, 20));
        self::assertSame(array_fill(0, 20, 429), self::statuses($middleware, $neighbours));
        self::assertGreaterThan(0, $this->limiter->stats()['degraded'], 'Some users were on the dead shard.');
    }

    public function testAnOutageWithoutOnFailure(): void
    {
        $expected = ['local' => [200, 429], 'allow' => [200, 200], 'deny' => [503, 503]];
        foreach ($expected as $choice => $statuses) {
            $this->useDeadRedis($choice);
            $middleware = $this->middleware('1/hour', logger: $records = new Records());
            self::assertSame($statuses, self::statuses($middleware, ['/', '/']), $choice);
            self::assertCount(2, $records->at('warning'));
        }
        self::assertSame([503], self::statuses($this->middleware(['/' => ['concurrency' => 1]]), ['/']));

        $this->useDeadRedis('throw');
        self::assertThrows(StoreException::class, '', fn () => self::send($this->middleware()));
        self::assertSame([200], self::statuses($this->middleware(['/' => ['shadow' => '0/hour']]), ['/']));
    }

    public function testANarrowAllowDoesNotOpenAWideRule(): void
    {
        $this->useDeadRedis('deny');
        $middleware = $this->middleware(['/*' => '9/hour', '/a' => ['limit' => '9/hour', 'onFailure' => 'allow']]);

        self::assertSame([503], self::statuses($middleware, ['/a']));
    }

    private function useDeadRedis(string $onFailure): void
    {
        ini_set('error_log', '/dev/null');
        $dsn = Stores::withOptions('redis://127.0.0.1:' . Port::free(), ['on_failure' => $onFailure]);
        $this->limiter = new \RateLimiter($dsn);
    }
}
