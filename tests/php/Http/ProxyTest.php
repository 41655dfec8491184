<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\Attributes\DataProvider;
use RateLimiter\Tests\Support\Docs;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\TempDir;

/** Runs the tables of docs/proxies.md. */
final class ProxyTest extends HttpTestCase
{
    private const FORGED = '192.0.2.66';

    /** For each row, the peer and the headers that the service makes of a client's address and port. */
    private static function services(string $client, int $port): array
    {
        $forged = self::FORGED;
        $bracketed = str_contains($client, ':') ? "[$client]" : $client;
        $list = fn (string ...$hops) => ['X-Forwarded-For' => implode(', ', [$forged, ...$hops])];

        return [
            'AWS Application Load Balancer' => [['10.0.1.9', $list($client)], ['10.0.2.9', $list("$bracketed:$port")]],
            'CloudFront, then a balancer' => [
                ['10.0.1.9', ['CloudFront-Viewer-Address' => "$client:$port"] + $list($client, '130.176.0.9')],
            ],
            'Cloudflare' => [
                ['172.70.1.9', ['CF-Connecting-IP' => $client, 'CF-Connecting-IPv6' => '2001:db8:bad::']],
                ['2606:4700::9', ['CF-Connecting-IP' => $client] + $list($client)],
            ],
            'Cloudflare, then a balancer or a tunnel' => [
                ['10.0.1.9', ['CF-Connecting-IP' => $client] + $list($client, '172.70.1.9')],
                ['127.0.0.1', ['CF-Connecting-IP' => $client] + $list($client)],
            ],
            "Google's global load balancer" => [
                ['35.191.3.9', $list($client, '198.51.100.80')],
                ['130.211.2.9', $list($client, '198.51.100.80')],
            ],
            'Azure Application Gateway' => [['10.1.0.4', $list("$client:$port")]],
            'Azure Front Door, then a gateway' => [
                ['10.1.0.4', ['X-Azure-SocketIP' => $client, 'X-Azure-ClientIP' => $forged] + $list($client)],
            ],
        ];
    }

    public function testEachImitatedServiceGivesEachClientOneBucket(): void
    {
        $rows = array_filter(self::table('What to write'), fn ($row) => $row[2] === 'Imitated');
        $buckets = [
            '203.0.113.7' => 'ip:203.0.113.7',
            '203.0.113.8' => 'ip:203.0.113.8',
            '2001:db8:1::5' => 'ip:2001:db8:1::/64',
            '2001:db8:2:0:1:2:3:4' => 'ip:2001:db8:2::/64',
        ];
        self::assertSame(array_keys(self::services('', 0)), array_column($rows, 0));
        foreach ($rows as [$service, $arguments]) {
            foreach ($buckets as $client => $bucket) {
                foreach (self::services($client, 46532)[$service] as [$peer, $headers]) {
                    $request = Forwarded::request($peer, $headers);
                    self::assertSame($bucket, $this->clientOf($request, ...self::arguments($arguments)), $service);
                }
            }
        }
    }

    public function testRealNginxInFrontOfTheApp(): void
    {
        $script = '<?php require "' . Script::AUTOLOAD . '"; $limiter = new RateLimiter("memory://");'
            . Docs::code('docs/proxies.md', 'Behind a proxy') . <<<'PHP'
                $handler = new RateLimiter\Tests\Http\Handler();
                $middleware->process(GuzzleHttp\Psr7\ServerRequest::fromGlobals(), $handler);
                $decision = $handler->request->getAttribute(RateLimiter\Decision::class);
                echo RateLimiter\Internal\Admission::decidingKey($decision);
                PHP;
        $app = Nginx::serve(TempDir::file('index.php', $script), workers: 1);
        $proxy = new NginxProxy(
            "proxy_set_header X-Forwarded-For \$proxy_add_x_forwarded_for; proxy_pass {$app->url()};",
            // All of a test's connections are from loopback, so this gives the client a public address.
            'set_real_ip_from 127.0.0.1; real_ip_header Test-Address;',
        );
        foreach (['203.0.113.7' => '203.0.113.7', '2001:db8::5' => '2001:db8::/64'] as $client => $bucket) {
            $headers = ['Test-Address' => $client, 'X-Forwarded-For' => self::FORGED];
            $response = HttpClient::send(['url' => $proxy->url, 'headers' => $headers]);
            self::assertSame("100/minute|ip:$bucket", $response->body);
        }
    }

    public function testCloudFrontsPortIsNeverPartOfTheAddress(): void
    {
        $request = Forwarded::request('10.0.0.1', ['CloudFront-Viewer-Address' => '2001:db8::5:6:7:8:443']);

        self::assertSame(
            'ip:2001:db8::/64',
            $this->clientOf($request, trustedProxies: 'private', forwardedHeader: 'cloudfront-viewer-address'),
        );
    }

    public function testCloudflaresPseudoAddressGivesWayToTheRealOne(): void
    {
        $client = fn ($peer, $real) => $this->clientOf(
            Forwarded::request($peer, ['CF-Connecting-IP' => '240.16.0.1'] + $real),
            trustedProxies: 'cloudflare',
            forwardedHeader: 'CF-Connecting-IP',
        );

        self::assertSame('ip:2001:db8:1::/64', $client('172.70.1.9', ['CF-Connecting-IPv6' => '2001:db8:1::5']));
        self::assertSame('ip:240.16.0.1', $client('172.70.1.9', []));
        self::assertSame('ip:240.0.0.9', $client('240.0.0.9', ['CF-Connecting-IPv6' => '2001:db8:1::5']));
    }

    public function testIpv4InsideIpv6(): void
    {
        $rows = self::table('IPv4 inside IPv6');
        self::assertCount(7, $rows);
        foreach ($rows as [$kind, $address, $bucket]) {
            $request = Forwarded::request($address, ['X-Forwarded-For' => self::FORGED]);
            self::assertSame("ip:$bucket", $this->clientOf($request), $kind);
            self::assertSame(
                $kind === 'Mapped' ? 'ip:' . self::FORGED : "ip:$bucket",
                $this->clientOf($request, trustedProxies: '203.0.113.0/24'),
                $kind,
            );
            $exempting = $this->middleware('0/minute', exempt: '203.0.113.0/24');
            self::assertSame([$kind === 'Mapped' ? 200 : 429], self::statuses($exempting, [$request]), $kind);
        }
        // A client chooses its last 64 bits, so an ISATAP suffix means nothing.
        self::assertSame('ip:2001:db8::/64', $this->clientOf(self::request(from: '2001:db8::5efe:203.0.113.7')));
        self::assertSame('ip:::/64', $this->clientOf(self::request(from: '::1')));
    }

    public function testPrivateIsThePrivateRangesAndNoOthers(): void
    {
        $isTrusted = fn ($peer) => 'ip:' . self::FORGED === $this->clientOf(
            Forwarded::request($peer, ['X-Forwarded-For' => self::FORGED]),
            trustedProxies: [' Private'],
        );
        $private = ['10.0.0.1', '172.31.0.1', '192.168.0.1', '100.64.0.1', '127.0.0.1', '::1', 'fd00::1', 'fe80::1'];
        $public = ['172.32.0.1', '100.128.0.1', '192.0.2.1', '2001:db8::1', '2002:a00:1::', '64:ff9b::10.0.0.1', ''];

        self::assertSame($private, array_filter([...$private, ...$public], $isTrusted));
    }

    public static function warnings(): array
    {
        $list = fn (string $peer, string $hops) => [$peer, ['X-Forwarded-For' => $hops]];
        $google = ['trustedProxies' => '35.191.0.0/16'];
        $private = ['trustedProxies' => 'private'];

        return [
            'Cloudflare, not trusted' => [[], [$list('172.70.1.9', '203.0.113.7')], 'ignores .* 172.70.1.9,'],
            'Cloudflare, past a balancer' => [
                $private, [$list('10.0.0.1', '203.0.113.7, 172.70.1.9')], 'ignores .* 172.70.1.9,',
            ],
            'Google, not trusted' => [[], [$list('35.191.3.9', '203.0.113.7, 198.51.100.80')], ' 35.191.3.9,'],
            'Google, short of the balancer' => [
                $google, [$list('35.191.3.9', '203.0.113.7, 198.51.100.80')], 'ignores .* 198.51.100.80,',
            ],
            'any other proxy' => [
                [], [$list('198.51.100.1', '203.0.113.7'), $list('198.51.100.1', '203.0.113.8')], ' 198.51.100.1,',
            ],
            'the header is not sent' => [
                $private + ['forwardedHeader' => 'CloudFront-Viewer-Address'],
                [$list('10.0.0.1', '203.0.113.7')],
                'no address in CloudFront-Viewer-Address from 10.0.0.1,',
            ],
            'the header has no address' => [$private, [$list('10.0.0.1', 'unknown')], 'no address in .* 10.0.0.1,'],
            'a health check' => [$private + ['forwardedHeader' => 'X-Real-IP'], [['10.0.0.1', []]], null],
            "an office's proxy" => [[], [$list('198.51.100.1', '10.0.0.7'), $list('198.51.100.1', '10.0.0.8')], null],
            'a right set-up' => [$private, [$list('10.0.0.1', '203.0.113.7'), $list('10.0.0.1', '203.0.113.8')], null],
        ];
    }

    /** In a process of its own, since a process remembers its warnings. */
    #[DataProvider('warnings')]
    public function testAProxyThatIsCountedAsAClientIsReported(array $arguments, array $requests, ?string $text): void
    {
        $script = new Script('[$arguments, $requests] = ' . var_export([$arguments, $requests], true) . ';' . <<<'PHP'
            $middleware = new RateLimiter\Http\RateLimitMiddleware(new RateLimiter('memory://'), ...$arguments);
            foreach ([...$requests, ...$requests] as $request) {
                $request = RateLimiter\Tests\Http\Forwarded::request(...$request);
                $middleware->process($request, new RateLimiter\Tests\Http\Handler());
            }
            PHP);
        $script->result();

        self::assertMatchesRegularExpression($text === null ? '/^$/' : "/^.*$text.*$/", $script->process->errors());
    }

    /** The cells of the first table under that heading, without their backticks. */
    private static function table(string $heading): array
    {
        $page = file_get_contents(__DIR__ . '/../../../docs/proxies.md');
        preg_match("/^## $heading$.*?---\|\n(.*?)\n\n/ms", $page, $table);

        return array_map(fn ($row) => explode(' | ', trim(strtr($row, ['`' => '']), '| ')), explode("\n", $table[1]));
    }

    private static function arguments(string $code): array
    {
        preg_match_all("/(\w+): '([^']*)'/", $code, $named);

        return array_combine($named[1], $named[2]);
    }
}
