<?php

// The least that a prepended limiter does: one script on a kept connection, and three headers.

declare(strict_types=1);

$settings = require $_SERVER['HTTP_X_SETTING'];
$redis = new Redis();
$redis->pconnect('127.0.0.1', $settings['port'], 1.0);
$arguments = ["rate_limit:{$_SERVER['HTTP_X_CLIENT']}", $settings['limit'], $settings['period']];
[$remaining, $milliseconds] = $redis->evalSha($settings['sha'], $arguments, 1);

header("RateLimit-Limit: {$settings['limit']}");
header('RateLimit-Remaining: ' . max(0, $remaining));
header('RateLimit-Reset: ' . intdiv($milliseconds + 999, 1000));
if ($remaining < 0) {
    http_response_code(429);
    exit;
}
