<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Contest;
use RateLimiter\Bench\Cores;
use RateLimiter\Bench\Store;
use RateLimiter\Tests\Support\RedisServer;

/** A group of rows. */
abstract class Suite
{
    final public function __construct(protected readonly Contest $contest, protected readonly Cores $cores)
    {
    }

    /** @return iterable<string, \Closure> by its name, what measures each row and gives its Result */
    abstract public function rows(): iterable;

    protected function redisOnAnotherCore(): Store
    {
        return Store::redis($this->cores->on([$this->cores->other], fn () => new RedisServer()));
    }
}
