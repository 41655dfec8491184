<?php

declare(strict_types=1);

namespace RateLimiter\Console\Doctor;

/** @internal */
final class Finding
{
    public const OK = 'ok';
    public const WARNING = 'warning';
    public const FAILURE = 'failure';

    public function __construct(
        public readonly string $check,
        public readonly string $status,
        public readonly string $detail,
    ) {
    }

    /** Good, unless there is a worry to add. */
    public static function of(string $check, string $fact, ?string $worry = null): self
    {
        return $worry === null ? new self($check, self::OK, $fact) : new self($check, self::WARNING, "$fact; $worry");
    }
}
