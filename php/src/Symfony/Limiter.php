<?php

declare(strict_types=1);

namespace RateLimiter\Symfony;

use RateLimiter\Decision;
use RateLimiter\Limit;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;
use Symfony\Component\RateLimiter\LimiterInterface;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\RateLimiter\Reservation;

/** One key under any of the extension's limits, as the component's limiter. */
final class Limiter implements LimiterInterface
{
    /** Stands for "never" where the component needs a date. */
    private const FAR_AWAY = 365 * 86400;

    public function __construct(
        private readonly \RateLimiter $limiter,
        private readonly string $key,
        private readonly Limit|string $limit,
    ) {
    }

    /** As in the component, 0 only looks and is always accepted, and a negative number gives tokens back. */
    public function consume(int $tokens = 1): RateLimit
    {
        if ($tokens > 0) {
            $decision = $this->limiter->consume($this->key, $this->limit, $tokens);

            return $decision->allowed ? self::rateLimit($decision, true) : self::refusal($decision, $tokens);
        }

        return self::rateLimit(
            $tokens === 0
                ? $this->limiter->peek($this->key, $this->limit)
                : $this->limiter->adjust($this->key, $this->limit, $tokens),
            true,
        );
    }

    /** A window holds no places for later, so there this sleeps, and the reservation is for now. */
    public function reserve(int $tokens = 1, ?float $maxTime = null): Reservation
    {
        if ($tokens <= 0) {
            return new Reservation(microtime(true), $this->consume($tokens));
        }
        $maxWait = max(0.0, $maxTime ?? INF);
        $decision = $this->limiter->reserve($this->key, $this->limit, $maxWait, $tokens);
        if (!$decision->allowed && $decision->delay <= $maxWait) {
            $decision = $this->limiter->wait($this->key, $this->limit, $maxWait, $tokens);
        }
        if (!$decision->allowed) {
            throw new MaxWaitDurationExceededException(
                sprintf('The wait of %.3F seconds is longer than the maximum of %.3F.', $decision->delay, $maxWait),
                self::refusal($decision, $tokens),
            );
        }

        return new Reservation(microtime(true) + $decision->delay, self::rateLimit($decision, $decision->delay <= 0));
    }

    public function reset(): void
    {
        $this->limiter->reset($this->key, $this->limit);
    }

    /**
     * The retry time is when the hit may go or, if it took the last token, when the next one comes.
     *
     * @internal
     */
    public static function rateLimit(Decision $decision, bool $accepted): RateLimit
    {
        $wait = $decision->delay ?: ($decision->remaining > 0 ? 0 : $decision->reset);
        $retryAfter = new \DateTimeImmutable(
            sprintf('@%.6F', microtime(true) + (is_finite($wait) ? $wait : self::FAR_AWAY)),
        );

        return new RateLimit($decision->remaining, $retryAfter, $accepted, $decision->limit);
    }

    /** The component throws where the tokens can never fit. */
    private static function refusal(Decision $denial, int $tokens): RateLimit
    {
        if (is_infinite($denial->delay)) {
            throw new \InvalidArgumentException("$tokens tokens are more than this rate limiter can ever give.");
        }

        return self::rateLimit($denial, false);
    }
}
