<?php

// A front controller with no framework and no PSR-7. In an app, require vendor/autoload.php instead.

require __DIR__ . '/../../dev/autoload.php';

$limits = (new RateLimiter\Rules('100/minute'))->limitsFor('GET', '/', $_SERVER['REMOTE_ADDR']);
$decision = (new RateLimiter(getenv('RATELIMITER_DSN')))->consumeAll($limits);
$headers = $decision->headers();
array_walk($headers, fn ($value, $name) => header("$name: $value", true, $decision->allowed ? 200 : 429));
$decision->allowed or exit("Too Many Requests\n");

echo "Hello\n";
