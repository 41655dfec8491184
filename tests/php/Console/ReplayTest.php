<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Console;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\TestCase;
use RateLimiter\Console\Replay\Tally;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;

final class ReplayTest extends TestCase
{
    private const START = 1_700_000_000;

    public function testRunsOnTheLogsClockWhateverTheOrderAndZone(): void
    {
        $log = self::line(61) . self::line(0) . self::line(30, zone: '-07:00') . self::line(122, zone: '+05:30');

        $report = self::replay($log, ['default' => '1/minute']);

        $time = Tally::time(self::START + 30);
        self::assertSame([4, 1, 0], [$report['requests'], $report['denied'], $report['out_of_order']]);
        self::assertSame(
            [['client' => 'ip:192.0.2.1', 'denied' => 1, 'first' => $time, 'last' => $time]],
            $report['rules'][0]['top'],
        );
    }

    public function testTakesTheAppsScriptAndAMaxWaitOfZero(): void
    {
        $log = str_repeat(self::line(0, request: 'GET /shop/a'), 2);
        $denied = fn ($rules, ...$options) => self::replay($log, $rules, ...$options)['denied'];
        $queue = ['limit' => '1/second queue 5'];

        self::assertSame(0, $denied(['/a' => '1/minute']));
        self::assertSame(1, $denied(['/a' => '1/minute'], '--script=/shop/index.php'));
        self::assertSame([0, 1], [$denied(['/*' => $queue]), $denied(['/*' => $queue], '--max-wait=0')]);
        self::assertSame(1, $denied(['/*' => $queue, '/shop/a' => $queue + ['maxWait' => 0]]));
    }

    public function testJudgesThePartsThatALogShows(): void
    {
        $log = self::line(0, '192.0.2.1', 'GET /a/1?token=x') . self::line(0, '192.0.2.2', 'GET /a/1?token=%78')
            . self::line(0, '192.0.2.3', 'GET /a/2?token=x') . self::line(0, '192.0.2.4', 'GET /a/3?token=y');
        $replay = fn ($by) => self::replay($log, ['/a/{id}' => ['limit' => '1/minute', 'by' => $by]]);

        $reports = array_map($replay, ['param:id', 'query:token', 'network', 'cookie:session']);

        self::assertSame([1, 2, 3, 0], array_column($reports, 'denied'));
        self::assertSame(['header'], $reports[3]['rules'][0]['unknown']);
    }

    public function testMergesFilesAndReadsEveryFormOfInput(): void
    {
        $lines = array_map(fn ($at) => self::line($at, '10.0.0.' . $at % 7, "GET /$at"), range(0, 2999));
        [$even, $odd] = array_map(fn ($half) => implode(array_column(array_chunk($lines, 2), $half)), [0, 1]);
        $log = implode($lines);
        $rules = ['--rules', Run::rules(['default' => '5/minute']), '--json'];
        $file = fn ($content) => TempDir::file('log', $content);
        $report = (new Run(['replay', $file($log), ...$rules]))->json();
        self::assertSame([3000, 0], [$report['requests'], $report['unreadable']]);
        self::assertGreaterThan(1000, $report['denied']);

        $runs = [
            'gzip' => new Run(['replay', $file(gzencode($log)), ...$rules]),
            'members' => new Run(['replay', $file(gzencode($odd) . gzencode('') . gzencode($even)), ...$rules]),
            'two servers' => new Run(['replay', $file($odd), $file(gzencode($even)), $file(''), ...$rules]),
            'Windows' => new Run(['replay', $file("\u{feff}" . rtrim(str_replace("\n", "\r\n", $log))), ...$rules]),
            'blank lines' => new Run(['replay', $file("\n$odd \r\n$even\n\n"), ...$rules]),
            'pipe' => new Run(['replay', '-', ...$rules], input: $log),
            'gzip pipe' => new Run(['replay', '/dev/stdin', ...$rules], input: gzencode($log)),
        ];
        foreach ($runs as $name => $run) {
            self::assertSame($report, $run->json(), $name);
        }
        $shell = ['bash', '-c', '"$0" "$1" replay <(cat "$2") "${@:3}"', PHP_BINARY, Run::PROGRAM, $file($log)];
        self::assertSame($report, json_decode(Process::run([...$shell, ...$rules]), true));
    }

    public function testReadsMoreFilesThanCanBeOpenAtOnce(): void
    {
        $folder = TempDir::create();
        foreach (range(0, 199) as $at) {
            file_put_contents("$folder/$at.gz", gzencode(self::line(60 * $at) . self::line(60 * $at + 1)));
        }
        $replay = [PHP_BINARY, Run::PROGRAM, 'replay', '--rules', Run::rules(['default' => '1/30s']), '--json'];

        $output = Process::run(['bash', '-c', 'ulimit -n 64; exec "$@"', '-', ...$replay, ...glob("$folder/*")]);

        self::assertSame([400, 200], [json_decode($output)->requests, json_decode($output)->denied]);
    }

    public static function lines(): array
    {
        $line = fn ($request, $start = '192.0.2.1 - -') => "$start [10/Oct/2023:13:55:36 +0000] \"$request\" 200 -";

        return [
            'common' => [$line('GET /a HTTP/1.0'), 'denied'],
            'virtual host' => [$line('GET /a HTTP/2.0', 'example.com:443 ::1 - -'), 'denied'],
            'IPv6 that ends like a port' => [$line('GET /a HTTP/1.1', '2001:db8::1:80 - -'), 'denied'],
            'a user who forges a time' => [$line('GET /a', '::1 - x [01/Jan/2000:00:00:00 +0000] \"'), 'denied'],
            'an empty user' => [$line('GET /a HTTP/1.1', '::1 - ""'), 'denied'],
            'a quote in the query' => [$line('GET /a?\" 500 1 HTTP/1.1'), 'denied'],
            'escaped bytes' => [$line('GET /caf\xC3\xa9 HTTP/1.1'), 'denied'],
            'a proxy request' => [$line('GET HTTP://example.com/a?b HTTP/1.1'), 'denied'],
            'another path' => [$line('GET /b?/a HTTP/1.1'), 'requests'],
            'a timeout' => [$line('-'), 'without_request'],
            'OPTIONS *' => [$line('OPTIONS * HTTP/1.0'), 'without_request'],
            'a tunnel' => [$line('CONNECT example.com:443 HTTP/1.1'), 'without_request'],
            'a host name' => [$line('GET /a HTTP/1.1', 'example.com - -'), 'unreadable'],
            'a name of hex letters' => [$line('GET /a HTTP/1.1', 'abc.de - -'), 'unreadable'],
            'no such day' => [str_replace('10/Oct', '31/Feb', $line('GET /a')), 'unreadable'],
            'past the clock' => [str_replace('2023', '9999', $line('GET /a')), 'unreadable'],
            'cut short' => [substr($line('GET /a HTTP/1.1'), 0, 55), 'unreadable'],
            'zeroes' => [str_repeat("\0", 1 << 20), 'unreadable'],
            'many false starts' => ['::1 - ' . str_repeat(' [10/Oct/2023:13:55:36 +0000] "', 3000), 'unreadable'],
            'many escapes' => [$line('GET /a?' . str_repeat('\x22', 16_000)), 'denied'],
        ];
    }

    #[DataProvider('lines')]
    public function testALineIsCountedForWhatItIsAndSpoilsNoOther(string $line, string $kind): void
    {
        $report = self::replay(self::line(0) . "$line\n" . self::line(1), ['/a' => '0/hour', '/café' => '0/hour']);

        $counts = ['requests' => $kind === 'denied' ? 3 : 2, 'denied' => 0, 'unreadable' => 0, 'without_request' => 0];
        $counts[$kind]++;
        self::assertEquals($counts + ['lines' => 3], array_intersect_key($report, $counts + ['lines' => 3]));
    }

    public function testADenialIsTheExhaustedRulesAndChargesNoOther(): void
    {
        $log = str_repeat(self::line(0, request: 'GET /api/a'), 5) . str_repeat(self::line(1, request: 'GET /api'), 3);

        $report = self::replay($log, ['/api/*' => '4/hour', '/api/a' => ['limit' => '4/hour', 'cost' => 2]]);

        self::assertSame(['/api/*' => [8, 1], '/api/a' => [5, 3]], self::denials($report));
        self::assertSame(4, $report['denied']);
    }

    public function testARuleWithSeveralBucketsCountsARequestOnce(): void
    {
        $rule = ['name' => '7', 'by' => ['ip', 'global'], 'limit' => '2/hour'];

        foreach ([$rule, $rule + ['refundWhen' => [500]]] as $variant) {
            $report = self::replay(str_repeat(self::line(0), 3), ['/' => $variant]);

            self::assertSame(['7' => [3, 1]], self::denials($report));
            self::assertSame(['7', 2], [$report['rules'][0]['rule'], $report['rules'][0]['clients_denied']]);
        }
    }

    public function testRefundsShadowsAndQueuesActAsInTheMiddleware(): void
    {
        $log = '';
        foreach ([200, 200, 200, 401, 401, 401, 200] as $at => $status) {
            $log .= self::line($at, request: 'POST /login', status: $status);
        }
        $log .= str_repeat(self::line(9, request: 'GET /queue'), 10);

        $report = self::replay($log, [
            'POST /login' => ['limit' => '2/hour', 'shadow' => '1/hour', 'refundWhen' => [200]],
            '/queue' => ['limit' => '1/minute queue 5', 'maxWait' => 150],
        ]);

        self::assertSame(
            ['POST /login' => [7, 2], 'POST /login shadow' => [5, 1], '/queue' => [10, 7]],
            self::denials($report),
        );
        self::assertSame(9, $report['denied']);
    }

    public function testSaysWhatALogCannotJudgeAndDeniesNobodyForIt(): void
    {
        $rules = TempDir::file('rules.php', '<?php return [
            "/a/*" => ["by" => ["ip" => "9/hour", "ip+input:email" => "1/hour"], "refundWhen" => fn () => true],
            "/a" => ["by" => "ip", "concurrency" => 0],
            "GET /a" => ["by" => "global", "limit" => "1/hour", "cost" => "content-length"],
            "/{x}" => ["by" => "ip", "limit" => fn () => "1/hour"],
            "/*" => ["limit" => ["default" => "4/hour", "pro" => "5/hour"]],
        ];');
        $log = TempDir::file('log', str_repeat(self::line(0, request: 'GET /a'), 5));
        $arguments = ['replay', $log, '--rules', $rules];

        $report = (new Run([...$arguments, '--json']))->json();

        self::assertSame(
            [['input', 'refund'], ['concurrency'], ['cost'], ['callable'], ['client', 'plan']],
            array_column($report['rules'], 'unknown'),
        );
        self::assertSame([1, [5, 0, 0, 0, 5]], [$report['denied'], array_column($report['rules'], 'requests')]);
        self::assertSame(0, (new Run([...$arguments, '--json', '--plan=pro']))->json()['denied']);
        $text = (new Run($arguments))->output;
        self::assertStringContainsString("/a: no request judged\n  The log does not show how long requests", $text);
        self::assertStringContainsString('/*: 1 of 5 denied (20.00%), clients denied: 1', $text);
    }

    public function testFindsTheClientBehindATrustedProxy(): void
    {
        $log = implode(array_map(fn ($to) => self::line(0, '10.0.0.1', more: " \"203.0.113.$to\""), [1, 2, 2, 3, 3]));
        $rules = ['default' => '1/hour'];

        $unaware = self::replay($log, $rules);
        $aware = self::replay($log, $rules, '--trusted-proxies=10.0.0.0/8', '--exempt=203.0.113.3');

        self::assertSame(4, $unaware['denied']);
        self::assertStringContainsString('--trusted-proxies', $unaware['warnings'][0]);
        self::assertSame([1, 'ip:203.0.113.2'], [$aware['denied'], $aware['rules'][0]['top'][0]['client']]);
    }

    public function testTooLittleMemoryIsReported(): void
    {
        $log = TempDir::file('log', implode(array_map(fn ($n) => self::line(0, long2ip($n)), range(1, 20_000))));
        $run = fn ($limit) => new Run(['replay', $log, '--rules', Run::rules(['/' => $limit]), '--size=1M', '--json']);

        foreach (array_map($run, ['5/hour', '1/hour']) as $evicting) {
            self::assertSame(1, $evicting->status);
            self::assertGreaterThan(10_000, $evicting->json()['evictions']);
        }
    }

    public function testALongLogStreamsInBoundedMemory(): void
    {
        $log = gzopen($path = TempDir::create() . '/log.gz', 'w1');
        gzwrite($log, self::line(10 ** 8));
        $template = self::line(0, '%s', 'GET /' . str_repeat('a', 400));
        for ($second = 0; $second < 200; $second++) {
            $line = str_replace(gmdate(':H:i:s', self::START), gmdate(':H:i:s', self::START + $second), $template);
            $addresses = [...array_map(long2ip(...), range($second * 1000, $second * 1000 + 999)), '::1'];
            gzwrite($log, implode(array_map(fn ($address) => sprintf($line, $address), $addresses)));
        }
        gzwrite($log, self::line(0));
        gzclose($log);

        $arguments = ['replay', $path, '--rules', Run::rules(['default' => '0/hour']), '--json'];
        $report = (new Run($arguments, php: ['-d', 'memory_limit=80M']))->json();

        self::assertSame([200_201, 1], [$report['denied'], $report['out_of_order']]);
        self::assertSame(['ip:::/64', 200], array_slice(array_values($report['rules'][0]['top'][0]), 0, 2));
        self::assertCount(2, preg_grep('/lower bounds|out of order/', $report['warnings']));
    }

    public function testShowsProgressApartFromTheAnswer(): void
    {
        $replay = Run::start(['replay', '-', '--rules', Run::rules(['default' => '1/hour']), '--json']);

        $replay->await(function () use ($replay) {
            $replay->write(str_repeat(self::line(0), 100));

            return str_contains($replay->errors(), ' lines');
        }, 'progress');

        self::assertJson($replay->succeed()->output());
    }

    public function testWhatIsNoWholeLogIsRefused(): void
    {
        $logs = [
            'cut short' => TempDir::file('log', substr(gzencode(str_repeat(self::line(0), 9)), 0, -9)),
            'damaged' => TempDir::file('log', "\x1f\x8b" . str_repeat('x', 99)),
            '--format' => TempDir::file('log', "{\"time\":1}\n"),
            'none is a request' => TempDir::file('log', self::line(0, request: '-')),
            'no such readable file' => 'data://text/plain,' . self::line(0),
            'readable' => TempDir::create(),
        ];
        foreach ($logs as $cause => $log) {
            $run = new Run(['replay', $log, '--rules', Run::rules(['default' => '1/hour'])]);
            self::assertSame([2, ''], [$run->status, $run->output]);
            self::assertStringContainsString($cause, $run->errors);
        }
    }

    private static function line(
        int $second,
        string $address = '192.0.2.1',
        string $request = 'GET /',
        int $status = 200,
        string $zone = 'UTC',
        string $more = '',
    ): string {
        $time = date_create('@' . (self::START + $second))->setTimezone(new \DateTimeZone($zone));

        return "$address - - [{$time->format('d/M/Y:H:i:s O')}] \"$request HTTP/1.1\" $status 5 \"-\" \"curl\"$more\n";
    }

    private static function replay(string $log, array $rules, string ...$options): array
    {
        return (new Run(['replay', TempDir::file('log', $log), '--rules', Run::rules($rules), '--json', ...$options]))
            ->json();
    }

    /** Each rule's requests and denials. */
    private static function denials(array $report): array
    {
        $denials = [];
        foreach ($report['rules'] as $rule) {
            $denials[$rule['rule'] . ($rule['shadow'] ? ' shadow' : '')] = [$rule['requests'], $rule['denied']];
        }

        return $denials;
    }
}
