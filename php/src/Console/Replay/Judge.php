<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

use RateLimiter\Internal\Matcher;

/**
 * Decides logged requests as the middleware would have, leaving out the buckets that need more than a log holds.
 *
 * @internal
 */
final class Judge
{
    public int $requests = 0;
    /** Requests with a forwarded header from a private address that is not trusted. */
    public int $fromUntrustedProxy = 0;
    public ?int $first = null;
    public ?int $last = null;

    private readonly \RateLimiter $limiter;
    private float $now = 0;

    public function __construct(
        private readonly Matcher $matcher,
        private readonly string $script,
        private readonly ?string $plan,
        string $size,
        private readonly Tally $tally,
    ) {
        $this->limiter = new \RateLimiter('memory://', ['size' => $size, 'clock' => fn (): float => $this->now]);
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
            $admission = $this->matcher->match($method, $path, $server, $forwarded);
            if ($admission === null) {
                continue;
            }
            $this->fromUntrustedProxy += (int) $admission->isProxyWarningDue();
            $this->now = $from + $step * (float) $place;
            $deniedByKey = $admission->replay($this->limiter, $this->plan, (int) $status)
                ?? throw new \ValueError('The counters do not fit in memory. Run it again with a larger --size.');
            $this->tally->count($deniedByKey, (int) $this->now);
        }
    }
}
