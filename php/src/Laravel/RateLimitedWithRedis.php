<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

/** As Laravel's, it counts on the default Redis connection unless it is given another. */
class RateLimitedWithRedis extends RateLimited
{
    public function __construct(\UnitEnum|string $limiterName, ?string $connection = null)
    {
        parent::__construct($limiterName, $connection ?? 'default');
    }
}
