<?php

declare(strict_types=1);

namespace RateLimiter\Http;

/**
 * The callables in a rules array. Compiled rules outlive the request, so they hold only the keys that lead here.
 *
 * @internal
 */
final class Callables
{
    public function __construct(private readonly mixed $rules)
    {
    }

    /** @param list<string> $path */
    public function call(array $path, object ...$arguments): mixed
    {
        /** @var callable $callable */
        $callable = \array_reduce($path, static fn (array $within, string $key): mixed => $within[$key], $this->rules);

        return $callable(...$arguments);
    }
}
