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

    /** Times are read to the second, so the requests of one are spread evenly over it. */
    public function judgeSecond(int $second, string $requests): void
    {
        $this->first ??= $second;
        $from = $this->last === $second ? $this->now : (float) $second;
        $this->last = $second;
        $lines = \explode("\n", $requests, -1);
        $step = ((float) $second + 0.999 - $from) / (float) \count($lines);
        $this->requests += \count($lines);
        $hasEscapes = \str_contains($requests, '\\');

        foreach ($lines as $place => $line) {
            [$address, $method, $status, $forwarded, $target] = \explode("\t", $line);
            if ($hasEscapes && \str_contains($line, '\\')) {
                [$target, $forwarded] = [self::unescape($target), self::unescape($forwarded)];
            }
            $forwarded = $forwarded === '-' ? '' : $forwarded;
            $halves = \explode('?', $target, 2);
            $server = ['REMOTE_ADDR' => $address, 'SCRIPT_NAME' => $this->script];
            $admission = $this->matcher->match($method, $halves[0], $server, $forwarded);
            if ($admission === null) {
                continue;
            }
            $this->fromUntrustedProxy += (int) $admission->isProxyWarningDue();
            $this->now = $from + $step * (float) $place;
            $deniedByKey = $admission->replay($this->limiter, $this->plan, (int) $status, $halves[1] ?? null);
            $this->tally->count($deniedByKey, (int) $this->now);
        }
    }

    /** Servers escape as C does, or as JSON does. */
    private static function unescape(string $text): string
    {
        return \stripcslashes((string) \preg_replace_callback(
            '/\\\\\\\\(*SKIP)(*F)|(?:\\\\u[\da-fA-F]{4})++/',
            static fn (array $match): string => \addslashes((string) \json_decode("\"$match[0]\"")),
            $text,
        ));
    }
}
