<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Limit;

/**
 * A stored key and a limit on it.
 *
 * @internal
 */
final class Target
{
    /** @param list<string> $plans those that have this limit; empty if all do */
    public function __construct(
        public readonly string $key,
        public readonly Limit $limit,
        public readonly array $plans = [],
    ) {
    }

    /** @return array{key: string, limit: string, plans: list<string>} */
    public function toArray(): array
    {
        return ['key' => $this->key, 'limit' => (string) $this->limit, 'plans' => $this->plans];
    }

    public function limitWithPlans(): string
    {
        return (string) $this->limit . ($this->plans === [] ? '' : ' (' . \implode(', ', $this->plans) . ')');
    }
}
