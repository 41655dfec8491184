<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Rules;

/** The parts of `by` that are read from a request's head. */
final class PartsTest extends HttpTestCase
{
    public function testAHeaderCountsByItsExactValueOrElseByTheAddress(): void
    {
        $clientOf = fn ($headers) => $this->clientOf(self::request(headers: $headers), 'header:Authorization');

        self::assertSame('header:authorization=' . self::hashOf('aB'), $clientOf(['AUTHORIZATION' => 'aB']));
        self::assertSame('header:authorization=ip:203.0.113.7', $clientOf([]));
    }

    public function testACookieCountsTheSameParsedOrNot(): void
    {
        $requests = [
            self::request()->withCookieParams(['app_sid' => 'a b']),
            self::request()->withCookieParams(['app.sid' => 'a b']),
            self::request(headers: ['Cookie' => 'x=1; app.sid=a%20b; app.sid=second']),
        ];
        foreach ($requests as $request) {
            self::assertSame('cookie:app.sid=' . self::hashOf('a b'), $this->clientOf($request, 'cookie:app.sid'));
        }
    }

    public function testAQueryCountsTheSameParsedOrNot(): void
    {
        $clientOf = fn ($request) => $this->clientOf($request, 'query:token');
        $with = fn ($query) => self::request()->withUri(self::request()->getUri()->withQuery($query));

        self::assertSame('query:token=' . self::hashOf('A'), $clientOf($with('token=first&token=%41')));
        self::assertSame($clientOf($with('token=A')), $clientOf(self::request()->withQueryParams(['token' => 'A'])));
        self::assertSame('query:token=ip:203.0.113.7', $clientOf($with('token[]=A')));
    }

    #[TestWith(['203.0.113.7', 'network:203.0.113.0/24'])]
    #[TestWith(['::ffff:203.0.113.200', 'network:203.0.113.0/24'])]
    #[TestWith(['2001:db8:1:2::3', 'network:2001:db8:1::/48'])]
    #[TestWith(['64:ff9b:1::cb00:7107', 'network:64:ff9b:1::cb00:7107/128'])]
    public function testANetwork(string $address, string $client): void
    {
        self::assertSame($client, $this->clientOf(self::request(from: $address), 'network'));
    }

    public function testEverySpellingOfAPathHasOneParam(): void
    {
        $middleware = $this->middleware(['/users/{id}/*' => ['limit' => '1/minute', 'by' => 'param:id']]);
        $paths = ['/users/7', '/users/8', '/users/%37/a', '/index.php//users/7', '/x/../users/7', '/users/7/../9'];

        self::assertSame([200, 200, 429, 429, 429, 429], self::statuses($middleware, $paths));
    }

    public function testEachRuleReadsItsOwnParam(): void
    {
        $by = fn ($by) => ['limit' => '1/minute', 'by' => $by];
        $rules = new Rules(['/{id}/*' => $by('param:id'), '/{org}/{id}' => $by('param:id+header:X-Key')]);

        self::assertSame(
            ['/{id}/*|param:id=a%7Cb', '/{org}/{id}|param:id=7+header:x-key=' . self::hashOf('k')],
            array_keys($rules->limitsFor('GET', '/a|b/7', 'ann', input: ['header:X-Key' => 'k'])),
        );
    }

    #[TestWith(['param:name', 'the pattern has no segment "{name}"'])]
    #[TestWith(['header:', 'is not client'])]
    #[TestWith(['header:X Key', 'is not client'])]
    #[TestWith(['network:16', 'is not client'])]
    public function testAPartThatCouldNeverBeReadIsRefused(string $by, string $cause): void
    {
        $rules = ['/{id}' => ['limit' => '1/s', 'by' => $by]];

        self::assertThrows(\ValueError::class, $cause, fn () => new Rules($rules));
    }
}
