<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Console;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

/**
 * Every server gets the `REQUESTS` from a proxy at 127.0.0.2, and answers `/login` with 401. nginx runs here. The files
 * in `logs/` were written by Apache 2.4, Caddy 2.6 and Traefik 3.7.
 */
final class ReplayFormatsTest extends TestCase
{
    private const FORGED_LINE = '6.6.6.6 - - [01/Jan/2020:00:00:00 +0000] "GET /forged" 500 1';
    private const FORGED_AGENT = 'x" ' . self::FORGED_LINE . ' \\","status":500,"remote_ip":"6.6.6.6';
    private const REQUESTS = [
        ['POST /login', '203.0.113.7', 'curl/8'],
        ['POST /login?next="a"', '6.6.6.6, 203.0.113.7', self::FORGED_AGENT],
        ['GET /café', self::FORGED_LINE . ', 2001:db8::1', self::FORGED_AGENT],
        ['GET /caf%C3%A9?a=1&b=2', null, 'curl/8'],
    ];

    /** The second login is denied only if the first one's status was read. */
    private const RULES = [
        'POST /login' => ['limit' => '1/hour', 'refundWhen' => [200, 500]],
        'GET /café' => '0/hour',
        'default' => '0/hour',
    ];
    private const BEHIND_PROXY = [['ip:203.0.113.7' => 1], ['ip:2001:db8::/64' => 1, 'ip:127.0.0.2' => 1], []];
    private const BY_PEER = [['ip:127.0.0.2' => 1], ['ip:127.0.0.2' => 2], []];

    private const COMMON = '- $remote_user [$time_local] "$request" $status $body_bytes_sent';
    private const LINE = '- - [10/Oct/2023:13:55:36 +0000] "GET / HTTP/1.1" 200 5';

    public static function samples(): array
    {
        return [
            'Caddy' => ['caddy', null],
            'Caddy, by name' => ['caddy', 'Caddy'],
            'Traefik' => ['traefik', null],
            'Traefik, by name' => ['traefik', 'traefik'],
            'Apache, vhost_combined' => ['apache-vhost', null, self::BY_PEER],
            'Apache, a bare string' => [
                'apache-vhost',
                '%v:%p %h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\"',
                self::BY_PEER,
            ],
            'Apache, the list first' => ['apache-proxied', <<<'CONF'
                LogFormat "%{X-Forwarded-For}i %a %{%Y-%m-%dT%H:%M:%S%z}t %m \"%U%q\" \
                %>s %D \"%{User-Agent}i\"" proxied
                CONF],
            'Apache, JSON' => ['apache-json', <<<'CONF'
                LogFormat "{\"time\":\"%{%FT%T}t.%{msec_frac}t%{%z}t\",\"ip\":\"%a\",\"agent\":\"%{User-Agent}i\",\
                \"request\":\"%r\",\"status\":%>s,\"xff\":\"%{X-Forwarded-For}i\"}" json
                CONF],
        ];
    }

    #[DataProvider('samples')]
    public function testReadsWhatAServerWrote(string $name, ?string $format, array $denials = self::BEHIND_PROXY): void
    {
        $log = file_get_contents(__DIR__ . "/logs/$name.log");

        $report = self::replay($log, $format, '--trusted-proxies=127.0.0.2')->json();

        self::assertSame([4, 0, $denials], [$report['requests'], $report['unreadable'], self::denials($report)]);
        self::assertStringStartsWith('2027-01-02T13:19:', $report['from']);
        self::assertSame('2027-01-02T13:19:', substr($report['to'], 0, 17));
    }

    public static function nginxFormats(): array
    {
        $json = '{"agent":"$http_user_agent","remote_addr":"$remote_addr","time":"$time_iso8601","status":$status,'
            . '"http_x_forwarded_for":"$http_x_forwarded_for",';
        $main = self::COMMON . ' "$http_referer" "$http_user_agent" "$http_x_forwarded_for"';

        return [
            'main' => ["'\$remote_addr $main'", true],
            'the host first' => ["'\$host \$remote_addr $main'", true],
            'JSON' => ["escape=json '$json\"request\":\"\$request\"}'", true],
            'JSON, not escaped as such' => ["'$json\"request\":\"\$request\"}'", true],
            'JSON, the request in parts' => [
                "escape=json '$json' '\"request_method\":\"\$request_method\", \"request_uri\": \"\$request_uri\"}'",
                true,
            ],
            'JSON with names of its own' => [<<<'CONF'
                escape=json '{'   # it's for the shipper; keep it flat
                    '"ua": "$http_user_agent", "ip": "$remote_addr", "at": $msec, '
                    '"via": "$http_x_forwarded_for", "line": "$request", "code": "$status"'
                '}'
                CONF, false],
            'the list first, quoted' => ['\'"$http_x_forwarded_for" $remote_addr ' . self::COMMON . "'", false],
            'the list second' => ['\'$remote_addr $http_x_forwarded_for [$time_local] "$request" $status\'', false],
            'the list with the peer added' => ['\'$msec $status "$request" "$proxy_add_x_forwarded_for"\'', false],
            'tabs' => [
                '"$http_user_agent\t$http_x_forwarded_for\t${remote_addr}:$remote_port\t$msec\t$request\t$status"',
                false,
            ],
            'bars' => ['$time_iso8601|$status|$remote_addr|$request_method|$request_uri|$http_x_forwarded_for', false],
        ];
    }

    #[DataProvider('nginxFormats')]
    public function testReadsWhatNginxWrites(string $format, bool $isDetected): void
    {
        $directive = "log_format ours $format;";
        $start = time();
        $log = self::logOfNginx($directive);
        $replay = fn ($format) => self::replay($log, $format, '--trusted-proxies=127.0.0.2');

        $report = $replay($directive)->json();

        self::assertSame([4, self::BEHIND_PROXY], [$report['requests'], self::denials($report)]);
        self::assertGreaterThanOrEqual($start, strtotime($report['from']));
        self::assertLessThanOrEqual(time(), strtotime($report['to']));
        $file = TempDir::file('nginx.conf', "\u{feff}http {\r\n  # log_format old '';\r\n  $directive\r\n}\r\n");
        self::assertSame($report, $replay($file)->json());
        $isDetected
            ? self::assertSame($report, $replay(null)->json())
            : self::assertStringContainsString('--format', $replay(null)->json()['error']);
    }

    public function testTheListCanStandForTheAddressBehindTrustedProxies(): void
    {
        $directive = "log_format ours '\$http_x_forwarded_for " . self::COMMON . "';";
        $log = self::logOfNginx($directive);

        $report = self::replay($log, $directive, '--trusted-proxies=10.0.0.1')->json();

        // The forged line has two readings, and the last has no address.
        self::assertSame([2, 2], [$report['requests'], $report['unreadable']]);
        self::assertSame([['ip:203.0.113.7' => 1], [], []], self::denials($report));
        self::assertStringContainsString('--trusted-proxies', self::replay($log, $directive)->errors);
        self::assertStringContainsString('--format', self::replay($log, null)->errors);
    }

    /** The lines follow AWS's description of the fields. */
    public function testReadsTheLogsOfAwsBalancers(): void
    {
        $line = fn ($client, $status, $request, $type = 'h2 ') => "{$type}2026-03-02T04:10:31.186641Z app/shop/50dc "
            . "$client 10.0.0.1:80 0.000 0.001 -1 $status - 34 366 \"$request\" \"" . self::FORGED_AGENT . "\" - -\n";
        $log = $line('203.0.113.7:2817', 401, 'POST https://shop.example:443/login HTTP/2.0')
            . $line('203.0.113.7:2818', 401, 'POST http://shop.example:80/login?a HTTP/1.1', '')
            . $line('2001:db8::1:2:3:4:2817', 200, 'GET https://shop.example:443/caf%C3%A9 HTTP/2.0')
            . $line('[2001:db8::2]:2817', 200, 'GET https://shop.example:443/caf%C3%A9 HTTP/2.0')
            . $line('192.0.2.1:2817', 400, '- http://shop.example:80- -');

        $report = self::replay(gzencode($log), null)->json();

        self::assertSame([['ip:203.0.113.7' => 1], ['ip:2001:db8::/64' => 2], []], self::denials($report));
        self::assertSame([1, '2026-03-02T04:10:31Z'], [$report['without_request'], $report['from']]);
    }

    public static function forgeries(): array
    {
        $listFirst = '$http_x_forwarded_for $remote_addr ' . self::COMMON;
        $bars = '$http_user_agent|$status|$http_referer|$remote_addr|$msec|"$request"';
        $honest = '192.0.2.1 ' . self::LINE;
        $traefik = file(__DIR__ . '/logs/traefik-common.log', FILE_IGNORE_NEW_LINES);

        return [
            'a list that passes for a user' => [null, $honest, "6.6.6.6 - x, $honest"],
            'a list that passes for a host' => [null, "a.example $honest", "a 6.6.6.6 - x $honest"],
            'a whole line in Traefik\'s text' => [null, $traefik[3], $traefik[2]],
            'the same, by name' => ['combined', $traefik[3], $traefik[2]],
            'a host that is an address' => ['combined', $honest, "6.6.6.6 $honest"],
            'an address in the list' => [$listFirst, "10.0.0.1, 10.0.0.2 $honest", "x 6.6.6.6 - y $honest"],
            'one on each side' => [
                $listFirst,
                "- $honest",
                'x 6.6.6.6 - y ' . str_replace('- - ', '- z 6.6.6.6 - z ', $honest),
            ],
            'a status' => [$bars, 'a|b|200|-|::1|1700000000|"GET /"', 'a|500|b|200|-|::1|1700000000|"GET /"'],
            'too many ways to try' => [
                '$a $b $c $d $e $f $status $g "$request" $remote_addr $msec',
                'a b c d e f 200 g "GET /" ::1 1700000000',
                str_repeat('a ', 3000) . '"GET /" ::1 1700000000',
            ],
        ];
    }

    #[DataProvider('forgeries')]
    public function testALineWithTwoReadingsIsLeftOut(?string $format, string $honest, string $forged): void
    {
        $run = self::replay("$honest\n$forged\n$honest\n", $format);

        self::assertSame([2, 1], [$run->json()['requests'], $run->json()['unreadable']]);
        self::assertStringNotContainsString('6.6.6.6', $run->output);
        self::assertStringContainsString('could not be read', implode($run->json()['warnings']));
    }

    public static function uncertainLogs(): array
    {
        $line = self::LINE . "\n";

        return [
            'two addresses' => ["6.6.6.6 192.0.2.1 $line"],
            'two addresses, the first ending like a port' => ["2001:db8::1:80 6.6.6.6 $line"],
            'an address for a user' => ['6.6.6.6 ' . str_replace('- - ', '- 192.0.2.1 ', $line)],
            'a list, far into the log' => [str_repeat("192.0.2.1 $line", 5000) . "6.6.6.6, 192.0.2.1 $line"],
            'no list, far into the log' => [str_repeat("192.0.2.1 $line", 5000) . "- $line"],
            'the size before the status' => [
                implode(array_map(fn ($size) => '::1 ' . str_replace('200 5', "$size 200", $line), [5, 404, 1000])),
            ],
            'the agent where the list is by custom' => [
                str_repeat('10.0.0.1 ' . self::LINE . " \"192.0.2.1\" \"-\" \"Chrome/120.0.0.0\"\n", 2)
                    . '10.0.0.1 ' . self::LINE . " \"192.0.2.1\" \"-\" \"6.6.6.6\"\n",
            ],
            'JSON with the list for an address' => [implode("\n", array_map(
                fn ($list) => '{"remote_addr":"' . $list . '","msec":1700000000,"status":200,"request":"GET /"}',
                ['6.6.6.6', '6.6.6.6, 192.0.2.1'],
            ))],
            'JSON with an address only in a nested object' => [
                '{"headers":{"remote_addr":"6.6.6.6"},"msec":1700000000,"status":200,"request":"GET /"}',
            ],
        ];
    }

    #[DataProvider('uncertainLogs')]
    public function testAnUncertainLayoutAsksForTheFormat(string $log): void
    {
        $run = self::replay($log, null, '--trusted-proxies=10.0.0.1');

        self::assertSame(2, $run->status);
        self::assertStringContainsString('with --format', $run->errors);
    }

    public function testAFormatThatCannotServeSaysWhy(): void
    {
        $formats = [
            'no address' => '$host [$time_local] "$request" $status',
            'no time with a zone' => '%h %{%F %T}t "%r" %>s',
            'no status' => '$remote_addr [$time_local] "$request" $upstream_status',
            'no request' => '$remote_addr [$time_local] $request_method $uri $status',
            'escape=none' => "log_format raw escape=none '\$remote_addr';",
            'several formats' => "log_format a '\$status';\nlog_format b '\$status';",
            'too long' => '$remote_addr $msec $status $request' . str_repeat(' $a', 3000),
            'several lines' => "log_format a '\$remote_addr\\n\$status';",
            'readable file' => 'missing.conf',
            'holds one' => TempDir::file('nginx.conf', "http {\n  # log_format main '\$remote_addr';\n}"),
            'none is a request' => 'caddy',
        ];
        foreach ($formats as $cause => $format) {
            $run = self::replay('::1 ' . self::LINE, $format);
            self::assertSame(2, $run->status);
            self::assertStringContainsString($cause, $run->errors);
        }
    }

    public function testEveryFormOfTimeIsTheSameMoment(): void
    {
        $times = [
            '14/Nov/2023:17:13:20 -0500', '14/Nov/2023 22:13:20.123 +0000', '2023-11-14T22:13:20Z',
            '2023-11-15T03:43:20.999999999+05:30', '2023-11-14 23:13:20+0100', '1700000000', '1700000000.999',
            '1700000000999.5', '1700000000999999999',
        ];
        $log = implode(array_map(fn ($time) => "::1 [$time] \"GET /\" 200\n", $times));

        $report = self::replay($log, '$remote_addr [$time_local] "$request" $status')->json();

        self::assertSame(
            [9, '2023-11-14T22:13:20Z', '2023-11-14T22:13:20Z'],
            [$report['requests'], $report['from'], $report['to']],
        );
    }

    public function testReadsAnotherForwardedHeaderAndJsonsEscapes(): void
    {
        $log = '{"level":"info","ts":1700000000.1,"msg":"serving initial configuration"}' . "\n" . json_encode([
            'status' => 200,
            'request' => ['remote_ip' => '10.0.0.1', 'method' => 'GET', 'uri' => '/café', 'headers' => [
                'X-Forwarded-For' => ['6.6.6.6'],
                'Forwarded' => ['for=6.6.6.6', 'for="[2001:db8::1]:80"', 'for=10.0.0.1'],
            ]],
            'ts' => 1700000000.5,
        ]);
        $replay = fn ($header) => self::replay($log, null, '--trusted-proxies=10.0.0.1', "--forwarded-header=$header");

        self::assertSame([[], ['ip:2001:db8::/64' => 1], []], self::denials($replay('forwarded')->json()));
        self::assertStringContainsString('No line shows X-Real-IP', $replay('X-Real-IP')->json()['warnings'][0]);
    }

    public function testCaddysEntryForAnErrorIsNoSecondRequest(): void
    {
        $line = file(__DIR__ . '/logs/caddy.log')[0];

        $report = self::replay(str_replace('log.access', 'log.error', $line) . $line, null)->json();

        self::assertSame([1, 0], [$report['requests'], $report['denied']]);
    }

    public function testEachFileHasItsOwnFormat(): void
    {
        $hosts = TempDir::file('log', implode(array_map(
            fn ($host) => "$host 192.0.2.1 " . self::LINE . "\n",
            ['a.example', '_', '6.6.6.6'],
        )));

        $report = self::replay(file_get_contents(__DIR__ . '/logs/caddy.log'), null, $hosts)->json();

        self::assertSame([7, ['ip:192.0.2.1' => 3]], [$report['requests'], self::denials($report)[2]]);
    }

    private static function logOfNginx(string $directive): string
    {
        [$folder, $port] = [TempDir::create(), Port::free()];
        $kinds = ['client_body', 'fastcgi', 'proxy', 'scgi', 'uwsgi'];
        $paths = array_map(fn ($kind) => "{$kind}_temp_path $folder;", $kinds);
        file_put_contents("$folder/nginx.conf", "daemon off; master_process off; pid $folder/pid; events {} http {"
            . implode($paths) . " $directive access_log $folder/log ours; server { listen 127.0.0.1:$port;"
            . 'location = /login { return 401; } location / { return 200; } } }');
        $nginx = new Process([Process::find('nginx'), '-e', 'stderr', '-c', "$folder/nginx.conf"]);
        $nginx->await(fn () => is_file("$folder/pid"), 'it listened');

        $proxy = stream_context_create(['socket' => ['bindto' => '127.0.0.2:0']]);
        foreach (self::REQUESTS as [$request, $forwarded, $agent]) {
            $socket = stream_socket_client("tcp://127.0.0.1:$port", context: $proxy);
            $header = $forwarded === null ? '' : "X-Forwarded-For: $forwarded\r\n";
            fwrite($socket, "$request HTTP/1.0\r\nHost: shop.example\r\nUser-Agent: $agent\r\n$header\r\n");
            stream_get_contents($socket);
        }

        return implode(Wait::until(fn () => count($log = file("$folder/log")) === 4 ? $log : [], 'a log'));
    }

    private static function replay(string $log, ?string $format, string ...$more): Run
    {
        $arguments = ['replay', TempDir::file('log', $log), '--rules', Run::rules(self::RULES), '--json', ...$more];

        return new Run([...$arguments, ...($format === null ? [] : ["--format=$format"])]);
    }

    /** Each rule's denials by client. */
    private static function denials(array $report): array
    {
        return array_map(fn ($rule) => array_column($rule['top'], 'denied', 'client'), $report['rules']);
    }
}
