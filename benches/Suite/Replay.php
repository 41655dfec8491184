<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use Random\Engine\Mt19937;
use Random\Randomizer;
use RateLimiter\Bench\Meter;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Row;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\WrongAnswer;
use RateLimiter\Tests\Console\Run;
use RateLimiter\Tests\Support\TempDir;

/**
 * The command `replay`, from start to end, on a made-up log: 300 requests a second from tens of thousands of
 * clients, of which five send a fifth. Every format holds the same requests.
 */
final class Replay extends Suite
{
    private const LINES = 100_000;
    private const AGENT = 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0';
    private const ONE_RULE = ['default' => '100/minute'];
    private const FIVE_RULES = [
        'POST /login' => ['by' => ['ip' => '50/15m', 'ip+input:email' => '5/15m'], 'refundWhen' => [200]],
        '/api/*' => ['limit' => ['default' => '100/minute', 'pro' => '1000/minute']],
        '/api/users' => '60/minute',
        '/search' => ['limit' => '100/minute', 'shadow' => '20/minute'],
        'default' => '100/minute',
    ];

    private const COMBINED = '$remote_addr - $remote_user [$time_local] "$request" $status 512 "-" "$http_user_agent"';
    private const LIST_FIRST = '$http_x_forwarded_for ' . self::COMBINED;
    private const NGINX_JSON = '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr","request":"$request",'
        . '"status":$status,"body_bytes_sent":512,"http_referer":"","http_user_agent":"$http_user_agent"}';
    private const CADDY = '{"level":"info","ts":$msec,"logger":"http.log.access.log0","msg":"handled request",'
        . '"request":{"remote_ip":"$remote_addr","remote_port":"35114","proto":"HTTP/1.1","method":"$method",'
        . '"host":"shop.example","uri":"$uri","headers":{"Accept":["*/*"],"User-Agent":["$http_user_agent"]}},'
        . '"user_id":"","duration":0.01,"size":512,"status":$status,"resp_headers":{"Server":["Caddy"]}}';
    private const TRAEFIK = '{"ClientAddr":"$peer","ClientHost":"$remote_addr","ClientPort":"35114",'
        . '"ClientUsername":"-","DownstreamContentSize":512,"DownstreamStatus":$status,"Duration":7081555,'
        . '"OriginContentSize":512,"OriginDuration":733954,"OriginStatus":$status,"Overhead":6347601,'
        . '"RequestAddr":"shop.example","RequestContentSize":0,"RequestCount":1,"RequestHost":"shop.example",'
        . '"RequestMethod":"$method","RequestPath":"$uri","RequestPort":"-","RequestProtocol":"HTTP/1.1",'
        . '"RequestScheme":"http","RetryAttempts":0,"RouterName":"app@file","ServiceAddr":"10.0.0.1:80",'
        . '"ServiceName":"app@file","ServiceURL":"http://10.0.0.1:80","StartLocal":"$utc","StartUTC":"$utc",'
        . '"entryPointName":"web","level":"info","msg":"","time":"$time_iso8601"}';
    private const ALB = 'https $utc app/shop/50dc6c495c0c9188 $peer 10.0.0.1:80 0.000 0.010 0.000 $status $status '
        . '34 512 "$method https://shop.example:443$uri HTTP/1.1" "$http_user_agent" ECDHE-RSA-AES128-GCM-SHA256 '
        . 'TLSv1.2 arn:aws:elasticloadbalancing:us-east-2:123456789012:targetgroup/shop/73e2d6bc24d8a067 '
        . '"Root=1-58337262-36d228ad5d99923122bbe354" "shop.example" "session-reused" 0 $utc "forward" "-" "-"';

    public function rows(): iterable
    {
        $rows = [
            'combined' => ['combined', self::COMBINED],
            'rules' => ['combined, five rules', self::COMBINED, 'rules' => self::FIVE_RULES],
            'gzip' => ['combined, gzipped', self::COMBINED, 'wrapper' => 'compress.zlib://'],
            'given' => ['a given format', self::LIST_FIRST, 'options' => ['--format', self::LIST_FIRST]],
            'nginx' => ["nginx's JSON", self::NGINX_JSON],
            'caddy' => ['Caddy', self::CADDY],
            'traefik' => ['Traefik', self::TRAEFIK],
            'alb' => ['ALB', self::ALB],
        ];
        foreach ($rows as $name => $row) {
            $title = array_shift($row);
            yield "replay/$name" => new Row("Replay of a line, $title", fn () => $this->measure(...$row));
        }
    }

    private function measure(
        string $layout,
        array $rules = self::ONE_RULE,
        string $wrapper = '',
        array $options = [],
    ): array {
        $arguments = ['replay', '--rules', Run::rules($rules), '--json'];
        $replay = fn (string ...$more) => (new Run([...$arguments, ...$more]))->json();
        $expected = $replay(self::writeLog(self::COMBINED));
        $log = self::writeLog($layout, $wrapper);
        $side = (object) ['name' => Ours::NAME, 'role' => Role::Ours];

        return $this->contest->interleave([$side], function () use ($replay, $log, $options, $expected): Sample {
            $meter = new Meter(null);
            $report = $replay($log, ...$options);
            $sample = $meter->stop(self::LINES);
            WrongAnswer::unless([self::LINES, $expected], [$report['requests'], $report], 'The report');

            return $sample;
        });
    }

    private static function writeLog(string $layout, string $wrapper = ''): string
    {
        $random = (new Randomizer(new Mt19937(1)))->getInt(...);
        $log = fopen($wrapper . $path = TempDir::create() . '/log', 'w');
        for ($line = 0; $line < self::LINES; $line++) {
            $address = match ($random(0, 4)) {
                0 => '198.51.100.' . $random(1, 5),
                1 => sprintf('2001:db8:%x::1', $random(1, 20_000)),
                default => long2ip(0x0a000000 + $random(1, 50_000)),
            };
            $time = 1_700_000_000 + intdiv($line, 300) - $random(0, 2);
            $fraction = sprintf('.%06d', $random(0, 999_999));
            $request = ['POST /login', 'GET /api/users', "GET /api/a/$line", 'GET /search?q=a', 'GET /'][$random(0, 4)];
            fwrite($log, strtr("$layout\n", [
                '$remote_addr' => $address,
                '$peer' => (str_contains($address, ':') ? "[$address]" : $address) . ':35114',
                '$remote_user' => '-',
                '$http_x_forwarded_for' => '-',
                '$time_local' => gmdate('d/M/Y:H:i:s O', $time),
                '$time_iso8601' => gmdate('c', $time),
                '$utc' => gmdate('Y-m-d\TH:i:s', $time) . "{$fraction}Z",
                '$msec' => $time . $fraction,
                '$request' => "$request HTTP/1.1",
                '$method' => explode(' ', $request)[0],
                '$uri' => explode(' ', $request)[1],
                '$status' => $random(0, 3) === 0 ? 401 : 200,
                '$http_user_agent' => self::AGENT,
            ]));
        }
        fclose($log);

        return $path;
    }
}
