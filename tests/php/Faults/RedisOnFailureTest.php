<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\StoreException;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Wait;

final class RedisOnFailureTest extends RedisFaultCase
{
    private RedisServer $server;

    protected function setUp(): void
    {
        parent::setUp();
        $this->server = new RedisServer();
    }

    #[TestWith(['local', [true, true, false]])]
    #[TestWith(['allow', [true, true, true]])]
    #[TestWith(['deny', [false, false, false]])]
    public function testTheModeDecidesHitsAndPermits(string $mode, array $expected): void
    {
        $limiter = $this->limiter(['on_failure' => $mode]);
        $this->server->kill();

        $decisions = array_map(fn () => $limiter->consume('key', '2/hour'), $expected);

        self::assertSame($expected, array_column($decisions, 'allowed'));
        self::assertSame([true, true, true], array_column($decisions, 'degraded'));
        self::assertSame(3, $limiter->stats()['degraded']);
        self::assertSame($expected, array_map(fn () => $limiter->acquire('key', 2) !== null, $expected));
    }

    #[TestWith(['throw', 'consume', []])]
    #[TestWith(['throw', 'peek', []])]
    #[TestWith(['local', 'reset', []])]
    #[TestWith(['allow', 'block', [60]])]
    public function testWhatCannotBeDecidedThrows(string $mode, string $verb, array $arguments): void
    {
        $limiter = $this->limiter(['on_failure' => $mode]);
        $this->server->kill();

        $this->expectException(StoreException::class);
        $this->expectExceptionMessage("127.0.0.1:{$this->server->port}");
        $limiter->$verb('key', '2/hour', ...$arguments);
    }

    #[TestWith(['allow'])]
    #[TestWith(['throw'])]
    public function testADenialIsNoFailure(string $mode): void
    {
        $decision = $this->limiter(['on_failure' => $mode])->consume('key', '2/hour', 3);

        self::assertSame([false, false], [$decision->allowed, $decision->degraded]);
        self::assertSame([], $this->outageLines());
    }

    public function testLocalAdmitsOneLimitForTheWholeHostAndPaysItIn(): void
    {
        $dsn = $this->server->dsn(self::PATIENT);
        $this->server->kill();

        $admitted = Script::race(4, <<<'PHP'
            $hit = fn () => (new RateLimiter($dsn))->consume('key', '50/hour')->allowed;
            return count(array_filter(range(1, 50), $hit));
            PHP, ['dsn' => $dsn]);
        self::assertSame(50, array_sum($admitted));

        $this->server->start();
        self::assertRecovers($limiter = new \RateLimiter($dsn), 'other');
        $otherHost = $this->limiter();
        $isPaid = fn () => !$otherHost->peek('key', '50/hour')->allowed;
        Wait::until(fn () => $limiter->peek('other', '1/hour') && $isPaid(), 'the payment', 3);
        self::assertAdmitted(950, $otherHost->peek('key', '1000/hour'));
    }

    public function testAKeyThatRedisDeniedStaysDenied(): void
    {
        $limiter = $this->limiter();
        $limiter->consume('key', '1/hour');
        $limiter->consume('key', '1/hour');
        $this->server->kill();

        self::assertFalse($limiter->consume('key', '1/hour')->allowed);
        self::assertTrue($limiter->consume('other', '1/hour')->allowed);
    }

    public function testARefundThatIsLostSaysSo(): void
    {
        $decision = $this->limiter()->consume('key', '1/hour');
        $this->server->kill();

        self::assertFalse($decision->refund());
    }

    public function testWithoutSharedMemoryRedisWorksAndLocalStillAdmits(): void
    {
        $limiter = $this->limiter(['shm_dir' => "{$this->server->folder}/redis.conf/not-a-folder"]);
        self::assertAdmitted(4, $limiter->consume('key', '5/hour'));
        $this->server->kill();

        $decision = $limiter->consume('key', '5/hour');

        self::assertSame([true, true], [$decision->allowed, $decision->degraded]);
    }

    private function limiter(array $options = []): \RateLimiter
    {
        return new \RateLimiter($this->server->dsn($options + self::PATIENT));
    }
}
