<?php

// The front controller of the nginx and FPM row. Every side sends the same status and headers.

declare(strict_types=1);

$side = $_SERVER['HTTP_X_SIDE'];
$client = $_SERVER['HTTP_X_CLIENT'];
$setting = $_SERVER['HTTP_X_SETTING'];

if ($side === 'none') {
    [$allowed, $remaining, $reset] = [$client[0] !== 'f', 99, 1800];
} elseif ($side === 'ours') {
    $decision = (new RateLimiter($setting))->consume($client, '100/hour fixed');
    [$allowed, $remaining, $reset] = [$decision->allowed, $decision->remaining, $decision->reset];
} else {
    if ($side === 'checked') {
        ini_set('redis.pconnect.echo_check_liveness', '1');
    }
    [$port, $sha] = explode(' ', $setting);
    $redis = new Redis();
    $redis->pconnect('127.0.0.1', (int) $port, 1.0);
    [$remaining, $milliseconds] = $redis->evalSha($sha, ["rate_limit:$side:$client", 100, 3_600_000_000], 1);
    [$allowed, $remaining, $reset] = [$remaining >= 0, max(0, $remaining), intdiv($milliseconds + 999, 1000)];
}

http_response_code($allowed ? 200 : 429);
header("RateLimit-Remaining: $remaining");
header("RateLimit-Reset: $reset");
header('Content-Length: 0');
