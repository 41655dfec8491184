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
            : new Limiter($this->limiter, $this->policy->key(self::showable($key ?? '')), $this->policy->limit);
    }

    /** The component hashes its keys, so apps pass API keys and e-mail addresses. Ids and addresses stay readable. */
    private static function showable(string $key): string
    {
        return $key === '' || filter_var($key, FILTER_VALIDATE_INT) !== false || filter_var($key, FILTER_VALIDATE_IP)
            ? $key
            : '#' . substr(hash('sha256', $key), 0, 32);
    }
}
