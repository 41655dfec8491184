<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use RateLimiter\ConfigurationException;
use RateLimiter\Limit;

/** One of the extension's limits for `RateLimiter::for()`, with the modifiers of Laravel's own `Limit`. */
final class Throttle
{
    /** Null counts each client by itself, or all jobs together. */
    public ?string $key = null;
    public ?Closure $responseCallback = null;
    public ?Closure $afterCallback = null;

    private function __construct(public readonly Limit|string $limit)
    {
    }

    public static function to(Limit|string $limit): self
    {
        return new self($limit);
    }

    public function by(string|int|\Stringable|null $key): self
    {
        $this->key = (string) $key;

        return $this;
    }

    /** Builds a denial's response from the request and the headers. */
    public function response(callable $callback): self
    {
        $this->responseCallback = $callback(...);

        return $this;
    }

    /** Tells from the response whether the request counts. */
    public function after(callable $callback): self
    {
        $this->afterCallback = $callback(...);

        return $this;
    }

    /** Laravel's own middleware looks for `maxAttempts` here. */
    public function __get(string $name): never
    {
        throw new ConfigurationException(
            "A Throttle has no \$$name: Laravel's own middleware cannot apply it. For routes set RATELIMITER_DSN, "
            . 'and for jobs use ' . RateLimited::class,
        );
    }
}
