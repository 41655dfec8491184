<?php

// Sleeps or computes for the milliseconds in its query. With `RULES` set, it does so behind the middleware.

declare(strict_types=1);

use Nyholm\Psr7\ServerRequest;
use RateLimiter\Http\RateLimitMiddleware;
use RateLimiter\Tests\Http\Handler;

function processorMilliseconds(): float
{
    $usage = getrusage();

    return ($usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']) * 1e3
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e3;
}

$work = function (): int {
    usleep(1000 * (int) ($_GET['sleep'] ?? 0));
    for ($end = processorMilliseconds() + (int) ($_GET['compute'] ?? 0); processorMilliseconds() < $end;) {
        hash('sha256', str_repeat('work', 5000));
    }

    return 200;
};
if (!getenv('RULES')) {
    http_response_code($work());
    exit;
}

require __DIR__ . '/../../../php/dev/autoload.php';

$middleware = new RateLimitMiddleware(
    new RateLimiter(getenv('DSN')),
    json_decode(getenv('RULES'), true),
    plan: fn () => $_GET['plan'] ?? null,
);
$request = new ServerRequest('GET', $_SERVER['REQUEST_URI'], serverParams: $_SERVER);
$response = $middleware->process($request, new Handler($work));

http_response_code($response->getStatusCode());
foreach ($response->getHeaders() as $name => [$value]) {
    header("$name: $value");
}
echo $response->getBody();
