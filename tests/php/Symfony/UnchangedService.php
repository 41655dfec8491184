<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Symfony;

use Symfony\Component\RateLimiter\RateLimiterFactoryInterface;

/** Written for the component of Symfony 7.3 or later. */
final class UnchangedService
{
    public function __construct(public readonly RateLimiterFactoryInterface $anonymousApiLimiter)
    {
    }
}
