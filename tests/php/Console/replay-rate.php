<?php

/** Times `ratelimiter replay` on a made-up log: 70,000 clients, of which five send a fifth of the requests. */

declare(strict_types=1);

use RateLimiter\Tests\Console\Run;
use RateLimiter\Tests\Support\TempDir;

require __DIR__ . '/../../../php/dev/autoload.php';

const LINES = 1_000_000;
const AGENT = 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36';

function writeLog(string $wrapper, float $linesPerSecond): string
{
    mt_srand(1);
    $log = fopen($wrapper . $path = TempDir::create() . '/log', 'w');
    for ($line = 0; $line < LINES; $line++) {
        $address = match (mt_rand(0, 4)) {
            0 => '198.51.100.' . mt_rand(1, 5),
            1 => sprintf('2001:db8:%x::1', mt_rand(1, 20_000)),
            default => long2ip(0x0a000000 + mt_rand(1, 50_000)),
        };
        $time = gmdate('d/M/Y:H:i:s O', 1_700_000_000 + (int) ($line / $linesPerSecond) - mt_rand(0, 2));
        $request = ['POST /login', 'GET /api/users', "GET /api/a/$line", 'GET /search?q=a', 'GET /'][mt_rand(0, 4)];
        $status = mt_rand(0, 3) === 0 ? 401 : 200;
        fwrite($log, "$address - - [$time] \"$request HTTP/1.1\" $status 512 \"-\" \"" . AGENT . "\"\n");
    }

    return $path;
}

function childSeconds(): float
{
    $used = getrusage(1);

    return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}

$one = Run::rules(['default' => '100/minute']);
$five = Run::rules([
    'POST /login' => ['by' => ['ip' => '50/15m', 'ip+input:email' => '5/15m'], 'refundWhen' => [200]],
    '/api/*' => ['limit' => ['default' => '100/minute', 'pro' => '1000/minute']],
    '/api/users' => '60/minute',
    '/search' => ['limit' => '100/minute', 'shadow' => '20/minute'],
    'default' => '100/minute',
]);
$busy = writeLog('', 300);
$cases = [
    'one rule' => [$busy, $one],
    'five rules' => [$busy, $five],
    'five rules, gzipped' => [writeLog('compress.zlib://', 300), $five],
    'five rules, a line every 3 s' => [writeLog('', 1 / 3), $five],
];
foreach ($cases as $name => [$log, $rules]) {
    $cpu = $wall = INF;
    for ($round = 0; $round < 3; $round++) {
        [$used, $start] = [childSeconds(), microtime(true)];
        $requests = (new Run(['replay', $log, '--rules', $rules, '--json']))->json()['requests'];
        [$cpu, $wall] = [min($cpu, childSeconds() - $used), min($wall, microtime(true) - $start)];
    }
    printf("%-30s %7d lines a second, %7d a CPU second\n", $name, $requests / $wall, $requests / $cpu);
}
