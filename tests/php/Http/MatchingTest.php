<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use RateLimiter\Limit;
use RateLimiter\Rules;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

final class MatchingTest extends HttpTestCase
{
    public function testTheDefaultIsAHundredAMinute(): void
    {
        self::assertSame(100, self::admitted($this->middleware(), '/', 101));
        $this->clock->advance(60);
        self::assertSame(100, self::admitted($this->middleware(), '/', 101));
    }

    #[DataProviderExternal(Stores::class, 'all')]
    public function testEveryMatchingRuleAppliesAllOrNothing(string $store): void
    {
        $this->limiter = Stores::limiter($store);
        $middleware = $this->middleware(['/api/*' => '3/hour', '/api/{x}/b' => ['limit' => 1, 'windowSeconds' => 600]]);

        self::assertSame(
            [200, 429, 429, 200, 200, 429, 200],
            self::statuses($middleware, ['/api/1/b', '/api/2/b', '/api/3/b', '/api', '/api/c', '/api/d', '/other']),
        );
    }

    public function testSeveralRulesAreOneRoundTrip(): void
    {
        $this->limiter = Stores::limiter('redis');
        $middleware = $this->middleware(['/*' => '9/hour', '/a' => ['by' => ['ip', 'global'], 'limit' => '5/hour']]);
        self::send($middleware, '/a');
        $before = $this->limiter->stats()['round_trips'];
        self::send($middleware, '/a');

        self::assertSame($before + 1, $this->limiter->stats()['round_trips']);
    }

    public function testNoSpellingOfAPathGetsRoundItsRule(): void
    {
        $middleware = $this->middleware(['GET /login' => '1/minute']);
        $spellings = ['/login', '/%6cogin', 'HEAD /login', '//login', '/login//', '/index.php/login'];

        self::assertSame([200, 429, 429, 429, 429, 429], self::statuses($middleware, $spellings));
        self::assertSame([200], self::statuses($middleware, ['POST /login']));
    }

    public function testNullAndExemptLetRequestsThroughUntouched(): void
    {
        $byRange = $this->middleware(['/*' => '0/minute', '/health' => null], exempt: ['192.0.2.0/24']);
        $byTest = $this->middleware('0/minute', exempt: fn ($request) => $request->getMethod() === 'OPTIONS');

        self::assertSame([200, 200, 429], self::statuses($byRange, ['/health', self::request('/', '192.0.2.9'), '/']));
        self::assertSame([200, 429], self::statuses($byTest, ['OPTIONS /', '/']));
        self::assertSame([], self::send($byRange, '/health')->getHeaders());
    }

    public function testInstancesShareCountersUnlessNamed(): void
    {
        self::assertSame(1, self::admitted($this->middleware('1/minute'), '/', 2));
        self::assertSame(0, self::admitted($this->middleware(Limit::slidingWindow(1, 60)), '/', 2));
        self::assertSame(1, self::admitted($this->middleware('1/minute', name: 'other'), '/', 2));
        self::assertSame(2, self::admitted($this->middleware('2/minute'), '/', 3));
    }

    public function testPlans(): void
    {
        $rules = ['default' => ['limit' => ['default' => '1/minute', 'pro' => Limit::parse('3/minute'), 7 => null]]];
        $onTier = fn ($id, $tier) => self::request(user: ['id' => $id, 'subscription_tier' => $tier]);
        $middleware = $this->middleware($rules);

        self::assertSame(1, self::admitted($middleware, '/', 5));
        self::assertSame(1, self::admitted($middleware, $onTier(1, 'unheard of'), 5));
        self::assertSame(2, self::admitted($middleware, $onTier(1, 'pro'), 5));
        self::assertSame(5, self::admitted($middleware, $onTier(1, 7), 5));
        self::assertSame(3, self::admitted($this->middleware($rules, plan: fn () => 'pro'), $onTier(2, 7), 5));
    }

    public function testCallablesGiveTheBucketTheLimitAndTheCost(): void
    {
        $middleware = $this->middleware(new Rules(['default' => [
            'by' => fn ($request) => $request->getHeaderLine('Tenant'),
            'limit' => fn ($request) => $request->getHeaderLine('Tenant') === 'own' ? null : 6,
            'windowSeconds' => 60,
            'cost' => [fn () => 3, '__invoke'],
        ]]));
        $admitted = fn ($tenant) => self::admitted($middleware, self::request(headers: ['Tenant' => $tenant]), 5);

        self::assertSame([2, 2, 0, 5], array_map($admitted, ['a', 'b', 'a', 'own']));
    }

    public function testEachCallableOfAPatternHasItsOwnBuckets(): void
    {
        $by = array_map(fn ($name) => fn ($request) => $request->getHeaderLine($name), ['Tenant', 'Project']);
        $of = fn ($tenant, $project) => self::request(headers: ['Tenant' => $tenant, 'Project' => $project]);
        $requests = [$of('1', '2'), $of('2', '1'), $of('1', '3'), $of('3', '1')];
        $asList = ['by' => ['global', ...$by], 'limit' => '9/hour'];
        $asRules = array_map(fn ($one) => ['by' => $one, 'limit' => '1/hour'], $by);

        foreach ([['by' => $by, 'limit' => '1/hour'], $asRules] as $index => $rule) {
            $middleware = $this->middleware(['/' => $rule], name: "$index");
            self::assertSame([200, 200, 429, 429], self::statuses($middleware, $requests));
        }
        self::assertSame(9, self::admitted($this->middleware(['/' => $asList]), $requests[0], 10));
    }

    public function testACallableMayBeNamed(): void
    {
        $forms = [
            fn ($method) => [Tenants::class, $method],
            fn ($method) => Tenants::class . "::$method",
            fn ($method) => [new Tenants(), $method],
        ];
        foreach ($forms as $index => $form) {
            $rule = array_combine($options = ['by', 'limit', 'cost', 'refundWhen'], array_map($form, $options));
            $rules = ['/a' => $rule, '/b' => $form('limit'), '/c' => ['by' => ['ip' => $form('limit')]]];
            $middleware = $this->middleware($rules, exempt: $form('isOwn'), name: "$index");
            $from = fn ($tenant, $path = '/a') => self::request($path, headers: ['Tenant' => $tenant]);

            self::assertSame(9, self::admitted($middleware, $from('x'), 9, 304));
            $requests = [$from('x'), $from('y'), $from('own'), '/b', '/c'];
            self::assertSame([2, 2, 9, 4, 4], array_map(fn ($one) => self::admitted($middleware, $one, 9), $requests));
        }
    }

    public function testANamedCallableInAListOfParts(): void
    {
        foreach ([[Tenants::class, 'by'], Tenants::class . '::by', [new Tenants(), 'by']] as $index => $tenant) {
            $middleware = $this->middleware(['/' => ['by' => ['ip', $tenant], 'limit' => '1/hour']], name: "$index");
            $from = fn ($host, $tenant) => self::request('/', "192.0.2.$host", ['Tenant' => $tenant]);
            $requests = [$from(1, 'x'), $from(1, 'y'), $from(2, 'x'), $from(2, 'y')];

            self::assertSame([200, 429, 429, 200], self::statuses($middleware, $requests));
        }
    }

    public function testRulesThatOverlapToTooManyLimitsFailAtConstruction(): void
    {
        $limits = fn ($count) => array_map(fn ($seconds) => "9/{$seconds}s", range(1, $count));
        $pair = fn ($one, $other, $count = 17) => [$one => $limits(16), $other => $limits($count)];
        foreach ([['/*', '/a'], ['/{x}/b', '/a/{y}'], ['GET /a', 'HEAD /a'], ['/a/*', 'PUT /{x}/b/*']] as $patterns) {
            $cause = vsprintf('"%s" with "%s": one request would have 33 limits', $patterns);
            self::assertThrows(\ValueError::class, $cause, fn () => new Rules($pair(...$patterns)));
        }
        $default = ['default' => [['limit' => $limits(16)], ['limit' => $limits(17), 'by' => 'ip']]];
        self::assertThrows(\ValueError::class, 'rule "default": one request', fn () => new Rules($default));

        $fitting = [
            $pair('/*', '/a', 16),
            $pair('/a', '/b'),
            $pair('/a', '/a/{x}'),
            $pair('GET /a', 'POST /a'),
            $pair('/a', 'default'),
            $pair('/{x}', '/a') + ['/a/*' => null],
        ];
        foreach ($fitting as $rules) {
            self::assertSame([200], self::statuses($this->middleware($rules), ['/a']));
        }
    }

    public function testAFunctionsNameCountsOnlyWhereItMeansNothingElse(): void
    {
        $clients = Script::run(<<<'PHP'
            function ip() { return 'wrong'; }
            function Tenant_Of() { return 'acme'; }
            $keys = [];
            foreach (['ip', 'Tenant_Of'] as $by) {
                $records = new RateLimiter\Tests\Http\Records();
                $request = new Nyholm\Psr7\ServerRequest('GET', '/', serverParams: ['REMOTE_ADDR' => '192.0.2.1']);
                $rules = ['/' => ['by' => $by, 'limit' => '1/s']];
                (new RateLimiter\Http\RateLimitMiddleware(new RateLimiter('memory://'), $rules, logger: $records))
                    ->process($request, new RateLimiter\Tests\Http\Handler());
                $keys[] = $records->all[0]['client'];
            }
            return $keys;
            PHP);
        self::assertSame(['from:192.0.2.1', 'by:' . self::hashOf('acme')], $clients);

        $rules = fn ($by) => ['/' => ['by' => $by, 'limit' => '1/s']];
        $file = TempDir::file('rules.json', json_encode($rules(Tenants::class . '::by')));
        self::assertThrows(\ValueError::class, 'is not client', fn () => Rules::fromFile($file));
        foreach (['header', '\Header', 'No::such', ['No', 'such']] as $by) {
            self::assertThrows(\ValueError::class, 'is not client', fn () => new Rules($rules($by)));
        }
    }

    public function testCallablesAreNotCalledWhereNoRuleNeedsThem(): void
    {
        $never = fn () => self::fail('It was called.');
        $rules = ['/a' => ['limit' => '1/minute', 'by' => 'ip'], '/b' => $never];
        $middleware = $this->middleware($rules, apiKey: $never, plan: $never);

        self::assertSame([200], self::statuses($middleware, [self::request('/a', headers: ['X-API-Key' => 'k'])]));
    }

    public function testACallablesBadAnswerNamesTheRule(): void
    {
        foreach (['by' => [], 'cost' => -1, 'limit' => 'lots'] as $option => $answer) {
            $middleware = $this->middleware(['/a' => [$option => fn () => $answer] + ['limit' => '1/minute']]);
            self::assertThrows(\ValueError::class, 'rule "/a": ', fn () => self::send($middleware, '/a'));
        }
    }

    public function testMistakesFailAtConstruction(): void
    {
        $endless = ['limit' => &$endless];
        foreach (
            [
                'rule "/a": ' => [['/ok' => '1/s', '/a' => '1/fortnight']],
                'did you mean refundWhen' => [['/a' => ['limit' => '1/s', 'refundOn' => [200]]]],
                'got an object' => [['/a' => new \stdClass()]],
                'not UTF-8' => [["/\xff" => '1/s']],
                'nested too deeply' => [['/a' => $endless]],
                'got a list' => [['1/s', '9/m']],
                'trustedProxies: "*"' => ['trustedProxies' => ['*']],
                'exempt: ' => ['exempt' => [7]],
                'ipv6Prefix' => ['ipv6Prefix' => 0],
                'forwardedHeader' => ['forwardedHeader' => 'HTTP_X_FORWARDED_FOR'],
                'draft-10' => ['headers' => 'draft-11'],
                'maxWait' => ['maxWait' => -1],
            ] as $message => $arguments
        ) {
            self::assertThrows(\ValueError::class, $message, fn () => $this->middleware(...$arguments));
        }
    }
}
