<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use RateLimiter\Tests\Support\Script;

final class ClientTest extends HttpTestCase
{
    public function testAUserInAnyShape(): void
    {
        $entity = new class {
            public int $id = 1;

            public function getAuthIdentifier(): string
            {
                return '42';
            }
        };
        foreach ([42, '42', ['id' => 42], (object) ['id' => 42], new \ArrayObject(['id' => 42]), $entity] as $user) {
            self::assertSame('user:42', $this->clientOf(self::request(user: $user)));
        }
        $reserved = new class {
            public int $id = 42;

            private function getId(): void
            {
            }
        };
        self::assertSame('user:42', $this->clientOf(self::request(user: $reserved)));
        self::assertSame('user:0', $this->clientOf(self::request(user: 0)));
        self::assertSame('ip:203.0.113.7', $this->clientOf(self::request(user: false)));
    }

    public function testAUserWithNoIdIsAnError(): void
    {
        foreach ([[], ['id' => null], ['id' => ''], new \stdClass(), true] as $user) {
            self::assertThrows(\ValueError::class, 'has no id', fn () => $this->clientOf(self::request(user: $user)));
        }
    }

    public function testAnIdCannotPoseAsAnotherClientOrShowAnEmailAddress(): void
    {
        self::assertSame('user:ip:203.0.113.7', $this->clientOf(self::request(user: 'ip:203.0.113.7')));
        self::assertSame('user:1%2Bglobal', $this->clientOf(self::request(user: '1+global')));
        self::assertSame('user:#' . self::hashOf('a@b.example'), $this->clientOf(self::request(user: 'a@b.example')));
    }

    public function testOnlyAnAcceptedApiKeyMakesABucket(): void
    {
        $with = fn ($key, $user = null) => self::request(headers: ['X-API-Key' => $key], user: $user);
        $accepts = fn ($key) => $key === 'good';

        self::assertSame('key:#' . self::hashOf('good'), $this->clientOf($with('good'), apiKey: $accepts));
        self::assertSame('ip:203.0.113.7', $this->clientOf($with('bad'), apiKey: $accepts));
        self::assertSame('ip:203.0.113.7', $this->clientOf($with('good')));
        self::assertSame('user:1', $this->clientOf($with('good', 1), apiKey: $accepts));
    }

    public function testAddresses(): void
    {
        self::assertSame('ip:2001:db8:1:2::/64', $this->clientOf(self::request(from: '2001:db8:1:2:3::4')));
        self::assertSame('ip:2001:db8::/32', $this->clientOf(self::request(from: '2001:db8:1::'), ipv6Prefix: 32));
        self::assertSame('ip:192.0.2.1', $this->clientOf(self::request(from: '::ffff:c000:201')));
        self::assertSame('ip:unknown', $this->clientOf(self::request(from: '')));
    }

    public function testOnlyTheConfiguredHeaderOfATrustedProxyIsBelieved(): void
    {
        $headers = [
            'X-Forwarded-For' => ['192.0.2.66', '192.0.2.1, 10.0.0.2'],
            'Forwarded' => 'for=192.0.2.66, for="192.0.2.2:80";proto=https',
            'X-Real-IP' => '192.0.2.3',
        ];
        $client = fn ($peer, $header) => $this->clientOf(
            self::request('/', $peer, $headers),
            trustedProxies: '10.0.0.0/8, unix:',
            forwardedHeader: $header,
        );

        self::assertSame('ip:192.0.2.1', $client('10.0.0.1', 'X-Forwarded-For'));
        self::assertSame('ip:192.0.2.2', $client('10.0.0.1', 'forwarded'));
        self::assertSame('ip:192.0.2.3', $client('unix:', 'X-Real-IP'));
        self::assertSame('ip:10.0.0.1', $client('10.0.0.1', 'CF-Connecting-IP'));
        self::assertSame('ip:198.51.100.1', $client('198.51.100.1', 'X-Forwarded-For'));
    }

    public function testAnUntrustedPrivateProxyIsReportedOnceInAWhile(): void
    {
        $script = new Script(<<<'PHP'
            $middleware = new RateLimiter\Http\RateLimitMiddleware(new RateLimiter('memory://'));
            foreach (['198.51.100.1', '10.1.2.3', '10.1.2.3'] as $peer) {
                $request = new Nyholm\Psr7\ServerRequest('GET', '/', ['X-Forwarded-For' => '192.0.2.1'], null, '1.1', [
                    'REMOTE_ADDR' => $peer,
                ]);
                $middleware->process($request, new RateLimiter\Tests\Http\Handler());
            }
            PHP);
        $script->result();

        self::assertMatchesRegularExpression('/^.* from 10\.1\.2\.3,.* trustedProxies\.$/', $script->process->errors());
    }

    public function testSignedInNeighboursDoNotUseUpAnAnonymousClientsBucket(): void
    {
        $middleware = $this->middleware(['default' => ['by' => ['client' => '1/minute', 'ip' => '3/minute']]]);
        $requests = [self::request(user: 1), self::request(user: 2), '/', self::request(user: 3)];

        self::assertSame([200, 200, 200, 429], self::statuses($middleware, $requests));
    }
}
