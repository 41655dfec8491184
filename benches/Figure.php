<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** What a side costs. Each is for one operation, except the bytes, which are for one key. */
enum Figure: string
{
    case Time = 'Time';
    case Trips = 'Round trips';
    case RedisCpu = 'Redis CPU';
    case Bytes = 'Bytes a key';
}
