<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

use RateLimiter\Decision;
use RateLimiter\Internal\Gate;
use RateLimiter\Internal\Visit;
use RateLimiter\Limit;
use RateLimiter\Rules;

/**
 * Decides logged requests as the middleware would have, leaving out the buckets that need more than a log holds.
 *
 * @internal
 * @psalm-import-type Charge from Visit
 */
final class Judge
{
    public int $requests = 0;
    public int $denied = 0;
    /** Requests with a forwarded header from a private address that is not trusted. */
    public int $fromUntrustedProxy = 0;
    public ?int $first = null;
    public ?int $last = null;

    private readonly \RateLimiter $limiter;
    private float $now = 0;

    /** @var array<string, true> the rules whose cost is not in the log */
    private array $costUnknown = [];

    public function __construct(
        Rules $rules,
        private readonly Gate $gate,
        private readonly string $script,
        private readonly ?string $plan,
        string $size,
        private readonly Tally $tally,
    ) {
        $this->limiter = new \RateLimiter('memory://', ['size' => $size, 'clock' => fn (): float => $this->now]);
        foreach ($rules->compiled->outline() as ['rule' => $rule, 'dependsOn' => $needs]) {
            if (\in_array('cost', $needs, true)) {
                $this->costUnknown += [$rule => true, "$rule#shadow" => true];
            }
        }
    }

    public function evictions(): int
    {
        return $this->limiter->stats()['evictions'];
    }

    /** A log has whole seconds, so the requests of one are spread evenly over it. */
    public function judgeSecond(int $second, string $requests): void
    {
        $this->first ??= $second;
        $from = $this->last === $second ? $this->now : (float) $second;
        $this->last = $second;
        $lines = \explode("\n", $requests, -1);
        $step = ((float) $second + 0.999 - $from) / (float) \count($lines);
        $this->requests += \count($lines);

        foreach ($lines as $place => $line) {
            [$address, $method, $status, $forwarded, $path] = \explode("\t", $line);
            $path = \str_contains($path, '\\') ? \stripcslashes($path) : $path;
            $forwarded = $forwarded === '-' ? '' : $forwarded;
            $server = ['REMOTE_ADDR' => $address, 'SCRIPT_NAME' => $this->script];
            $visit = $this->gate->visit($method, $path, $server, $forwarded);
            if ($visit === null) {
                continue;
            }
            if ($this->plan !== null) {
                $visit->setPlan($this->plan);
            }
            $needs = $visit->needs();
            $this->fromUntrustedProxy += (int) (($needs & Visit::PROXY_WARNING) !== 0);
            $this->now = $from + $step * (float) $place;
            $isAdmitted = ($needs & Visit::EXTRAS) === 0
                ? $this->admitsPlain($visit->limits())
                : $this->admitsWithExtras($visit->charges(), (int) $status);
            $this->denied += (int) !$isAdmitted;
        }
    }

    /** @param array<string, Limit> $limits */
    private function admitsPlain(array $limits): bool
    {
        $counted = [];
        foreach ($limits as $key => $_) {
            $rule = (string) \strstr($key, '|', true);
            $counted[$rule] ??= $this->tally->countRequest($rule);
        }

        return $this->recorded($this->limiter->consumeAll($limits), $limits);
    }

    /** @param list<Charge> $charges */
    private function admitsWithExtras(array $charges, int $status): bool
    {
        $enforced = $shadows = [];
        foreach ($charges as $charge) {
            $key = $charge['key'];
            $rule = (string) \strstr($key, '|', true);
            if ($charge['limit'] === null || isset($this->costUnknown[$rule]) || self::isByInput($key, $rule)) {
                continue;
            }
            if ($charge['kind'] === 'limit') {
                $enforced[$rule][] = $charge;
            } else {
                $shadows[$key] ??= [$rule => [$charge]];
            }
        }
        if ($enforced !== [] && !$this->admits($enforced, $status)) {
            return false;
        }
        foreach ($shadows as $shadow) {
            $this->admits($shadow, $status);
        }

        return true;
    }

    private static function isByInput(string $key, string $rule): bool
    {
        return \strpos($key, 'input:', \strlen($rule)) !== false;
    }

    /**
     * Charges all or nothing, and refunds where the logged status says so.
     *
     * @param array<array-key, list<Charge>> $chargesByRule
     */
    private function admits(array $chargesByRule, int $status): bool
    {
        $limits = $costs = $refunds = $kept = [];
        $maxWait = null;
        foreach ($chargesByRule as $rule => $charges) {
            $this->tally->countRequest((string) $rule);
            foreach ($charges as $charge) {
                /** @var Limit $limit */
                ['key' => $key, 'limit' => $limit, 'cost' => $cost] = $charge;
                $isShared = isset($limits[$key]);
                $limits[$key] = $isShared ? Limit::all($limits[$key], $limit) : $limit;
                $costs[$key] = $isShared ? \max($costs[$key], $cost) : $cost;
                if ($charge['maxWait'] !== null) {
                    $maxWait = \min($maxWait ?? \INF, $charge['maxWait']);
                }
                if (\in_array($status, $charge['refundStatuses'], true)) {
                    $refunds[$key] = 0;
                } else {
                    $kept[$key] = 0;
                }
            }
        }

        $decision = $this->limiter->consumeAll($limits, $costs, $maxWait ?? 0);
        if ($refunds !== []) {
            $decision->settle(\array_diff_key($refunds, $kept));
        }

        return $this->recorded($decision, $limits);
    }

    /**
     * Tallies a denial, and says whether the request was allowed.
     *
     * @param array<string, Limit> $limits
     */
    private function recorded(Decision $decision, array $limits): bool
    {
        if (!$decision->allowed) {
            $this->tally->countDenial(self::exhaustedKeys($decision, $limits), (int) $this->now);
        }

        return $decision->allowed;
    }

    /**
     * @param array<string, Limit> $limits
     * @return list<string>
     */
    private static function exhaustedKeys(Decision $decision, array $limits): array
    {
        if ($decision->degraded && $decision->violated() === []) {
            throw new \ValueError('The counters do not fit in memory. Run it again with a larger --size.');
        }
        if (\count($limits) === 1) {
            return \array_keys($limits);
        }
        $keys = [];
        foreach ($decision->byKey() as $key => $part) {
            if (!$part->allowed) {
                $keys[] = (string) $key;
            }
        }

        return $keys;
    }
}
