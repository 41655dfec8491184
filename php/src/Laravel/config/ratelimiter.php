<?php

return [
    // Where the counters are, such as redis://10.0.0.5 or shm://myapp. Without it, they are on the Redis of the
    // cache store that Laravel's limiter uses. If that store is not Redis, Laravel's own limiter stays in charge.
    'dsn' => env('RATELIMITER_DSN'),

    // The store's options, such as 'on_failure' => 'deny'.
    'options' => [],

    // Under PHPUnit or Pest, each test gets empty counters in memory, which follow travel().
    'isolate_tests' => true,

    // Named arguments of the PSR-15 RateLimitMiddleware that RateLimitAdapter runs.
    'middleware' => [
        'rules' => '100/minute',
    ],
];
