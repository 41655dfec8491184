<?php

declare(strict_types=1);

namespace RateLimiter\Symfony;

use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\Policy\NoLimiter;

/** Takes the place of the component's factory, with the same configuration and neither storage nor lock. */
final class RateLimiterFactory implements FactoryInterface
{
    private readonly Policy $policy;

    /**
     * @param array<string, mixed> $config `id`, `policy`, `limit`, and `interval` or `rate`
     * @throws \InvalidArgumentException
     */
    public function __construct(array $config, private readonly \RateLimiter $limiter)
    {
        $this->policy = new Policy($config);
    }

    public function create(?string $key = null): LimiterInterface
    {
        return $this->policy->limit === null
            ? new NoLimiter()
            : new Limiter($this->limiter, $this->policy->key($key ?? ''), $this->policy->limit);
    }
}
