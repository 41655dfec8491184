<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Cache\RateLimiting\Limit as StockLimit;
use RateLimiter\Decision;
use RateLimiter\Limit;

/**
 * A Laravel limit, or one of ours, as the extension and the middleware need it.
 *
 * @internal
 */
final class Counter
{
    /** The most that one call to the extension takes. */
    public const MOST_IN_A_CALL = 32;
    /** The extension's largest count. */
    public const UNLIMITED = 1 << 47;
    /** The extension's longest period, in seconds. */
    private const LONGEST = 400 * 86400;

    /**
     * @param ?int $maxAttempts with `$seconds`, those of a Laravel limit
     * @param ?string $key null for a limit that names none
     * @param ?callable $response
     * @param ?callable $after
     */
    private function __construct(
        public readonly Limit|string $limit,
        public readonly ?int $maxAttempts = null,
        public readonly ?int $seconds = null,
        public ?string $key = null,
        public mixed $response = null,
        public mixed $after = null,
    ) {
    }

    /**
     * Laravel's algorithm. A named counter keeps the end that it was opened with, so the facade's methods, which
     * know either the maximum or the period, all meet on it.
     */
    public static function window(int $maxAttempts, int $seconds): string
    {
        $count = $maxAttempts < 0 ? 0 : ($maxAttempts < self::UNLIMITED ? $maxAttempts : self::UNLIMITED);
        $period = $seconds < self::LONGEST ? $seconds : self::LONGEST;

        return $period > 0 ? "$count/{$period}s fixed unaligned as laravel" : "$count/1ms fixed unaligned as laravel";
    }

    public static function attempts(int $maxAttempts, int $seconds): self
    {
        return new self(self::window($maxAttempts, $seconds), $maxAttempts, $seconds);
    }

    /**
     * What a named limiter returned. As in Laravel 11 and later, limits with the same key count apart.
     *
     * @return list<self>
     */
    public static function listOf(mixed $limits): array
    {
        if (!is_iterable($limits)) {
            return $limits === null ? [] : [self::of($limits)];
        }
        $counters = array_map(self::of(...), iterator_to_array($limits, false));
        $uses = array_count_values(array_map(static fn (self $counter): string => "$counter->key", $counters));
        foreach ($counters as $counter) {
            if ($counter->maxAttempts !== null && $uses["$counter->key"] > 1) {
                $counter->key = ($counter->key ? "$counter->key:" : '')
                    . "attempts:$counter->maxAttempts:decay:$counter->seconds";
            }
        }

        return $counters;
    }

    /**
     * @param array<array-key, self> $counters
     * @return array<array-key, Limit|string> under the same keys
     */
    public static function limits(array $counters): array
    {
        $limits = [];
        foreach ($counters as $key => $counter) {
            $limits[$key] = $counter->limit;
        }

        return $limits;
    }

    /** Seconds to wait after a denial. A Laravel limit of 0 never has room, and gives its period. */
    public function retryAfter(Decision $denial): ?int
    {
        return $denial->retryAfter ?? $this->seconds;
    }

    public static function of(mixed $limit): self
    {
        if ($limit instanceof StockLimit) {
            /** @var array{maxAttempts: int, decaySeconds?: int, decayMinutes?: int, afterCallback?: ?callable} $fields */
            $fields = get_object_vars($limit);
            $seconds = $fields['decaySeconds'] ?? 60 * ($fields['decayMinutes'] ?? 1);
            $counter = self::attempts((int) $fields['maxAttempts'], (int) $seconds);
            $counter->key = (string) $limit->key;
            $counter->response = $limit->responseCallback;
            $counter->after = $fields['afterCallback'] ?? null;

            return $counter;
        }
        if ($limit instanceof Throttle) {
            return new self(
                $limit->limit,
                key: $limit->key,
                response: $limit->responseCallback,
                after: $limit->afterCallback,
            );
        }

        return $limit instanceof Limit || is_string($limit) ? new self($limit) : throw new \TypeError(
            'A named rate limiter must return limits, not ' . get_debug_type($limit),
        );
    }
}
