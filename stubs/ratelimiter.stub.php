<?php

/** Declarations of the `ratelimiter` extension, for editors and type checkers. Never load this file. */

namespace {
    use RateLimiter\Decision;
    use RateLimiter\Limit;
    use RateLimiter\Permit;

    /**
     * Objects have `hit` and `increment` but the class does not declare them, so that Laravel's facade keeps its own.
     *
     * @method array{allowed: bool, remaining: int, reset: int, retryAfter: ?int} hit(string|int $key, int $limit = 100, int $windowSeconds = 60)
     * @method void increment(string|int $key, int $windowSeconds = 60)
     */
    final class RateLimiter
    {
        /**
         * Does no I/O.
         *
         * @param array<string, mixed> $options wins over the DSN's query
         * @throws RateLimiter\ConfigurationException
         */
        public function __construct(#[\SensitiveParameter] string $dsn, #[\SensitiveParameter] array $options = []) {}

        /** Admits and charges, or denies and charges nothing. Allowed means "go now". */
        public function consume(string|int $key, Limit|string $limit, int $cost = 1): Decision {}

        /**
         * Several keys, all or nothing. With none, the call is allowed.
         *
         * @param array<array-key, Limit|string> $limitsByKey
         * @param int|array<array-key, int> $cost an array gives costs by key, 1 where absent
         * @param float $maxWait as in `reserve`
         */
        public function consumeAll(array $limitsByKey, int|array $cost = 1, float $maxWait = 0): Decision {}

        /**
         * Independent decisions in bulk, in order.
         *
         * @template K of array-key
         * @param array<K, string|int> $keys
         * @return array<K, Decision>
         * @throws \ValueError past 10 million keys or 256 MiB of them, or if the decisions cannot fit in `memory_limit`
         */
        public function consumeEach(array $keys, Limit|string $limit, int $cost = 1): array {}

        /** Whether `consume` would pass. Writes nothing; `remaining` is before the cost. */
        public function peek(string|int $key, Limit|string $limit, int $cost = 1): Decision {}

        /** Takes a place in a bucket's queue and gives its `delay`, or denies. A window must have room now. */
        public function reserve(string|int $key, Limit|string $limit, float $maxWait, int $cost = 1): Decision {}

        /** Sleeps until admitted. Denies at once if that would take longer than `$maxWait`. */
        public function wait(string|int $key, Limit|string $limit, float $maxWait, int $cost = 1): Decision {}

        /**
         * `wait` for what `consumeAll` takes. Every limit holds at the time when it returns.
         *
         * @param array<string|int, Limit|string> $limitsByKey
         * @param int|array<string|int, int> $cost
         */
        public function waitAll(array $limitsByKey, float $maxWait, int|array $cost = 1): Decision {}

        /** Adds usage whatever the limit, or gives some back. `allowed` is whether usage is now within the limit. */
        public function adjust(string|int $key, Limit|string $limit, int $amount): Decision {}

        /**
         * Denies the key under that limit for that long. Never shortens a block.
         *
         * @throws RateLimiter\StoreException
         */
        public function block(string|int $key, Limit|string $limit, float $seconds): void {}

        /**
         * Clears usage and block.
         *
         * @throws RateLimiter\StoreException
         */
        public function reset(string|int $key, Limit|string $limit): void {}

        /** One of `$max` permits, or null. It ends with `release()`, with the script, or after `$ttl` seconds. */
        public function acquire(string|int $key, int $max, float $ttl = 60): ?Permit {}

        /**
         * `consume` on a sliding window.
         *
         * @return array{allowed: bool, remaining: int, reset: int, retryAfter: ?int}
         */
        public function check(string|int $key, int $limit = 100, int $windowSeconds = 60): array {}

        /**
         * This host's counts for this store. `latency` is a histogram of round trips: `sum` in seconds, and
         * in `buckets` how many took at most that many seconds.
         *
         * @return array{
         *     allowed: int, denied: int, shed: int, degraded: int, round_trips: int, errors: int, evictions: int,
         *     latency: array{sum: float, mean: float, buckets: array<string, int>}
         * }
         */
        public function stats(): array {}

        /**
         * Forwards to Laravel's facade, whose global alias this class hides.
         *
         * @param array<array-key, mixed> $arguments
         */
        public static function __callStatic(string $name, array $arguments): mixed {}
    }
}

namespace RateLimiter {
    /** One limit or several, immutable. As a string it is text that parses back. */
    final class Limit implements \JsonSerializable, \Stringable
    {
        private readonly string $text;

        private function __construct() {}

        public static function parse(string $text): Limit {}

        public static function slidingWindow(int $limit, float $seconds): Limit {}

        public static function fixedWindow(int $limit, float $seconds, bool $aligned = true): Limit {}

        public static function approximateWindow(int $limit, float $seconds): Limit {}

        public static function tokenBucket(int $rate, float $seconds, ?int $burst = null): Limit {}

        public static function leakyBucket(int $rate, float $seconds, int $queue = 0): Limit {}

        /**
         * @param string $period `day`, `week`, `month` or `year`
         * @param int $from the day on which a month starts
         */
        public static function calendar(int $limit, string $period, string $timezone = 'UTC', int $from = 1): Limit {}

        /** All or nothing. */
        public static function all(Limit|string ...$limits): Limit {}

        /** The first denial blocks the key for that long. */
        public function withPenalty(float $seconds): Limit {}

        /** The same single limit, with a counter of that name. */
        public function named(string $name): Limit {}

        public function __toString(): string {}

        public function jsonSerialize(): string {}

        /** @return array{text: string} */
        public function __serialize(): array {}

        /** @param array{text: string} $data */
        public function __unserialize(array $data): void {}

        /** @param array{text: string} $properties */
        public static function __set_state(array $properties): Limit {}
    }

    /** With several limits, the fields are those of the longest wait if denied, else of the least remaining. */
    final class Decision implements \JsonSerializable
    {
        public readonly bool $allowed;
        /** Capacity: a window's limit, a bucket's burst, a queue's length plus one. */
        public readonly int $limit;
        /** Whole units left, never negative. */
        public readonly int $remaining;
        /** Whole seconds, at least 1. Null when allowed, and when the cost can never fit. */
        public readonly ?int $retryAfter;
        /** Whole seconds from now until `remaining` next grows. */
        public readonly int $reset;
        /** Exact seconds until the hit may go: 0 for now, INF for never. */
        public readonly float $delay;
        /** The store did not answer and `on_failure` decided, or a full table dropped a live key. */
        public readonly bool $degraded;

        private function __construct() {}

        /**
         * The limits that denied, by name or else by text. Empty for a denial that no counter decided.
         *
         * @return list<string>
         */
        public function violated(): array {}

        /**
         * Each key's own fields after `consumeAll`; `allowed` is whether that key had room. A part cannot be
         * settled. A denial from the deny cache gives only the key that decided it.
         *
         * @return array<array-key, Decision>
         */
        public function byKey(): array {}

        /**
         * The style's headers, and `Retry-After` where `retryAfter` is set.
         *
         * @param string $style `ratelimit`, `x-ratelimit`, `draft-10` or `none`
         * @return array<string, string>
         */
        public function headers(string $style = 'ratelimit'): array {}

        /**
         * Corrects this charge, once. False on a denial, a peek, a second call or an outage.
         *
         * @param int|array<array-key, int> $actualCost an array settles the keys that it names
         */
        public function settle(int|array $actualCost): bool {}

        /** `settle(0)`. */
        public function refund(): bool {}

        /** @return array{allowed: bool, remaining: int, reset: int, retryAfter: ?int} */
        public function toArray(): array {}

        /** @return array<string, bool|int|float|null> */
        public function jsonSerialize(): array {}
    }

    final class Permit
    {
        private function __construct() {}

        /** Starts the permit's `$ttl` again. False once it has expired or been released, or may have. */
        public function renew(): bool {}

        /** Idempotent. A forked child's copy releases nothing. */
        public function release(): void {}
    }

    class Exception extends \RuntimeException {}

    /** A bad DSN, a refused password or ACL, or a bad certificate. */
    class ConfigurationException extends Exception {}

    /** An outage under `on_failure=throw`, or a `reset` or `block` that did not reach the store. */
    class StoreException extends Exception {}
}

namespace RateLimiter\Internal {
    /**
     * Holds the two methods that `RateLimiter` objects have and their class does not declare.
     *
     * @internal
     */
    final class Shorthands
    {
        private function __construct() {}

        /** @return array{allowed: bool, remaining: int, reset: int, retryAfter: ?int} */
        public function hit(string|int $key, int $limit = 100, int $windowSeconds = 60): array {}

        public function increment(string|int $key, int $windowSeconds = 60): void {}
    }

    /**
     * What the `ratelimiter` command looks at.
     *
     * @internal
     */
    final class Probe
    {
        private function __construct() {}

        /** The shared memory's file, whether or not it exists; null for `memory://`. Does no I/O. */
        public static function path(\RateLimiter $limiter): ?string {}

        public static function isRedis(\RateLimiter $limiter): bool {}

        /**
         * The keys denied most on this host in the last minute or two, most first. Counts are lower bounds,
         * and a key is cut to 160 bytes.
         *
         * @return list<array{key: string, limit: string, denied: int}>
         */
        public static function top(\RateLimiter $limiter): array {}

        /**
         * The store's shared memory, as this user sees it. `path` is null for `memory://`.
         *
         * @return array{
         *     path: ?string, bytes: int, ceiling: int, has_old_workers: bool,
         *     counters: int, slots: int, log_entries: int, log_capacity: int,
         * }
         * @throws \RateLimiter\Exception where it cannot be opened
         */
        public static function segment(\RateLimiter $limiter): array {}

        /**
         * Each Redis primary, asked past the breaker; empty for the other stores. `info` is the text of INFO.
         *
         * @return list<array{address: string, latency: ?float, info: ?string, error: ?string}>
         * @throws \RateLimiter\Exception where no primary can be found
         */
        public static function servers(\RateLimiter $limiter): array {}
    }
}
