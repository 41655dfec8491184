<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Contest;
use RateLimiter\Bench\Cores;
use RateLimiter\Bench\Row;

/** A group of rows. `Catalogue` lists the groups. */
abstract class Suite
{
    final public function __construct(protected readonly Contest $contest, protected readonly Cores $cores)
    {
    }

    /** @return iterable<string, Row> by name */
    abstract public function rows(): iterable;
}
