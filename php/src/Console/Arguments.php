<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use Symfony\Component\Console\Input\InputInterface;

/**
 * A command's arguments and options, by name and with types.
 *
 * @internal
 */
final class Arguments
{
    public function __construct(private readonly InputInterface $input)
    {
    }

    public function has(string $name): bool
    {
        return !\in_array($this->value($name), [null, false, []], true);
    }

    public function text(string $name): ?string
    {
        return $this->texts($name)[0] ?? null;
    }

    /** @return list<string> */
    public function texts(string $name): array
    {
        $value = $this->value($name);

        return \is_array($value) ? $value : (\is_string($value) ? [$value] : []);
    }

    /** A whole number from 1. */
    public function count(string $name): int
    {
        $count = \filter_var($this->text($name), \FILTER_VALIDATE_INT);

        return \is_int($count) && $count > 0 ? $count : throw new \ValueError("--$name must be a whole number from 1");
    }

    public function seconds(string $name, float $least = 0.001): float
    {
        $seconds = \filter_var($this->text($name), \FILTER_VALIDATE_FLOAT);

        return \is_float($seconds) && $seconds >= $least
            ? $seconds
            : throw new \ValueError("A time must be a number of seconds from $least, such as 900");
    }

    /** @return list<string>|string|bool|null */
    private function value(string $name): array|string|bool|null
    {
        /** @var list<string>|string|bool|null */
        return $this->input->hasArgument($name) ? $this->input->getArgument($name) : $this->input->getOption($name);
    }
}
