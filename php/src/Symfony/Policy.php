<?php

declare(strict_types=1);

namespace RateLimiter\Symfony;

use RateLimiter\Limit;

/**
 * The component's configuration array, read into a limit.
 *
 * @internal
 */
final class Policy
{
    private const OPTIONS = ['id', 'policy', 'limit', 'interval', 'rate'];
    /** Those of framework.yaml that choose a storage and a lock, which the extension has no use for. */
    private const IGNORED = ['lock_factory', 'cache_pool', 'storage_service'];

    /** Null for `no_limit`. */
    public readonly ?Limit $limit;
    private readonly string $id;

    /** @param array<string, mixed> $config */
    public function __construct(array $config)
    {
        $this->id = is_string($config['id'] ?? null) || is_int($config['id'] ?? null)
            ? (string) $config['id']
            : throw new \InvalidArgumentException('A rate limiter needs an "id"');
        try {
            // Named, because "1 month" has another length each month, and its usage must be kept.
            $this->limit = self::limit($config)?->named('symfony');
        } catch (\ValueError $mistake) { // @mago-expect analysis:avoid-catching-error
            throw new \InvalidArgumentException("Rate limiter \"$this->id\": {$mistake->getMessage()}", 0, $mistake);
        }
    }

    public function key(string $key): string
    {
        return rawurlencode($this->id) . ":$key";
    }

    /** @param array<string, mixed> $config */
    private static function limit(array $config): ?Limit
    {
        self::allowOnly([...self::OPTIONS, ...self::IGNORED], $config);
        $rate = is_array($config['rate'] ?? null) ? $config['rate'] : [];
        self::allowOnly(['amount', 'interval'], $rate);

        return match ($config['policy'] ?? null) {
            'no_limit' => null,
            'fixed_window' => Limit::fixedWindow(self::count($config), self::seconds($config), aligned: false),
            'sliding_window' => Limit::slidingWindow(self::count($config), self::seconds($config)),
            'token_bucket' => Limit::tokenBucket(
                self::count($rate + ['amount' => 1], 'amount'),
                self::seconds($rate, 'rate.interval'),
                self::count($config),
            ),
            default => throw new \ValueError('"policy" must be fixed_window, sliding_window, token_bucket or no_limit'),
        };
    }

    /**
     * @param list<string> $names
     * @param array<array-key, mixed> $options
     */
    private static function allowOnly(array $names, array $options): void
    {
        $unknown = array_diff(array_keys($options), $names);
        if ($unknown !== []) {
            throw new \ValueError('there is no option "' . implode('" or "', $unknown) . '"');
        }
    }

    /** @param array<array-key, mixed> $options */
    private static function count(array $options, string $name = 'limit'): int
    {
        return is_int($options[$name] ?? null)
            ? (int) $options[$name]
            : throw new \ValueError("\"$name\" must be an integer");
    }

    /**
     * The length of `interval`, from now and in UTC, as the component reckons.
     *
     * @param array<array-key, mixed> $options
     */
    private static function seconds(array $options, string $name = 'interval'): float
    {
        $now = time();
        $interval = is_string($options['interval'] ?? null) ? ltrim($options['interval'], '+ ') : '';
        // PHP reads "15 mintues" as 15 min in the time zone "tues".
        $end = date_parse("+$interval")['is_localtime'] ? false : date_create("@$now +$interval");
        $seconds = $end === false ? 0 : $end->getTimestamp() - $now + (int) $end->format('u') / 1e6;

        return $seconds > 0 ? $seconds : throw new \ValueError("\"$name\" must be a time such as \"15 minutes\"");
    }
}
