<?php

// The front controller of the middleware's rows under FPM.

declare(strict_types=1);

use Nyholm\Psr7\ServerRequest;
use RateLimiter\Bench\Handler;
use RateLimiter\Bench\Peer\PlainMiddleware;
use RateLimiter\Http\RateLimitMiddleware;

$side = $_SERVER['HTTP_X_SIDE'];
$settings = require $_SERVER['HTTP_X_SETTING'];
require $settings['classes'];

[$_SERVER['REMOTE_ADDR'], $path] = explode(' ', $_SERVER['HTTP_X_CLIENT']);
$request = new ServerRequest('GET', $path, serverParams: $_SERVER);
$handler = new Handler();

if ($side === 'none') {
    $response = $handler->handle($request);
} elseif ($side === 'ours') {
    $middleware = new RateLimitMiddleware(new RateLimiter($settings['dsn']), require $settings['ours']);
    $response = $middleware->process($request, $handler);
} else {
    $redis = new Redis();
    $redis->pconnect('127.0.0.1', $settings['port'], 1.0);
    $middleware = new PlainMiddleware($redis, $settings['sha'], require $settings['peers']);
    $response = $middleware->process($request, $handler);
}

// A response that passed no limiter has no such header, and fails the row.
http_response_code($side === 'none' || $response->hasHeader('RateLimit-Remaining') ? $response->getStatusCode() : 500);
header('Content-Length: 0');
