<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use Illuminate\Cache\RateLimiting\Limit as StockLimit;
use Illuminate\Support\Collection;
use RateLimiter\Limit;

/**
 * Laravel's own middleware knows only Laravel's limits. It is given one in place of each of our policies, and when
 * it asks the facade about that one's key, the policy answers. Whatever counts without the extension sees a window
 * of the same size.
 *
 * @internal
 */
final class StandIns
{
    /** @var array<string, array<string, array{string, string}>> of each named limiter's last answer, by key */
    private array $policies = [];
    private ?\RateLimiter $scratch = null;

    /**
     * @param mixed $limits what the named limiter returned
     * @param Closure(): string $defaultKey for a limit that names no key
     */
    public function replace(string $name, mixed $limits, Closure $defaultKey): mixed
    {
        $list = $limits instanceof Collection ? $limits->all() : (is_array($limits) ? $limits : [$limits]);
        if (array_filter($list, self::isOurs(...)) === []) {
            return $limits;
        }
        $this->policies[$name] = [];

        return array_merge(...array_map(
            fn (mixed $limit): array => self::isOurs($limit)
                ? $this->standInsFor($name, Counter::of($limit), $defaultKey)
                : [$limit],
            array_values($list),
        ));
    }

    /** @return array{string, string}|null the key and the policy that this key stands for */
    public function behind(string $key): ?array
    {
        return array_column($this->policies, $key)[0] ?? null;
    }

    private static function isOurs(mixed $limit): bool
    {
        return is_string($limit) || $limit instanceof Limit || $limit instanceof Throttle;
    }

    /**
     * @param Closure(): string $defaultKey
     * @return list<StockLimit>
     */
    private function standInsFor(string $name, Counter $counter, Closure $defaultKey): array
    {
        $key = $counter->key ?? $defaultKey();
        $standIns = [];
        foreach (explode('; ', (string) Limit::all($counter->limit)) as $policy) {
            $standIns[] = $standIn = $this->window($policy)->by("$key $policy");
            if ($counter->response !== null) {
                $standIn->response($counter->response);
            }
            if (property_exists($standIn, 'afterCallback')) {
                $standIn->afterCallback = $counter->after;
            }
            // Laravel makes a key in one of these two ways.
            $this->policies[$name][md5("$name$key $policy")] = [md5($name . $key), $policy];
            $this->policies[$name]["$name:$key $policy"] = ["$name:$key", $policy];
        }

        return $standIns;
    }

    /** As many hits as the policy holds, in the time that it takes to get them all back. */
    private function window(string $policy): StockLimit
    {
        $scratch = $this->scratch ??= new \RateLimiter('memory://', ['size' => '1M']);
        $capacity = $scratch->peek('key', $policy)->limit;
        $scratch->adjust('key', $policy, $capacity);
        $seconds = $scratch->peek('key', $policy, max(1, $capacity))->retryAfter ?? 60;
        $scratch->reset('key', $policy);

        $window = new StockLimit('', $capacity, $seconds);
        if (property_exists($window, 'decayMinutes')) {
            // Laravel 10 multiplies this by 60, and Redis takes only a whole number.
            while ($seconds / 60 * 60 != $seconds) {
                $seconds++;
            }
            // @mago-expect analysis:invalid-property-assignment-value
            $window->decayMinutes = $seconds / 60;
        }

        return $window;
    }
}
