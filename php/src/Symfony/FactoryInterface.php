<?php

// phpcs:disable PSR1.Files.SideEffects

declare(strict_types=1);

namespace RateLimiter\Symfony;

use Symfony\Component\RateLimiter\LimiterInterface;

if (interface_exists('Symfony\Component\RateLimiter\RateLimiterFactoryInterface')) {
    class_alias('Symfony\Component\RateLimiter\RateLimiterFactoryInterface', FactoryInterface::class);
} else {
    /**
     * Stands in for the component's factory interface before Symfony 7.3.
     *
     * @internal
     */
    interface FactoryInterface
    {
        public function create(?string $key = null): LimiterInterface;
    }
}
