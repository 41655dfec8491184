<?php

declare(strict_types=1);

namespace RateLimiter\Http;

/**
 * A body that a rule cannot measure or read.
 *
 * @internal
 */
final class UnusableBody extends \RuntimeException
{
    public function __construct(string $message, public readonly int $status)
    {
        parent::__construct($message);
    }
}
