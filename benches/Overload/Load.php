<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

use RateLimiter\Tests\Support\Traffic;

/** What is sent. Some of its requests are *watched*: those that ought to be served whatever else comes. */
final class Load
{
    public const SECONDS = 6;
    /** Of the pool's capacity. */
    public const HIGH_SHARE = 0.3;
    private const WATCHED = '&watched';

    /**
     * @param \Closure(Traffic, Pool): Traffic $fill
     * @param ?float $times the multiple of capacity, for a load that belongs in the chart
     */
    private function __construct(
        public readonly string $name,
        private readonly \Closure $fill,
        public readonly ?float $times = null,
        public readonly float $slowness = 1,
        public readonly bool $hasOtherPool = false,
    ) {
    }

    /** High priority, and low for the rest, from 50 clients. Within capacity, all is watched. */
    public static function times(float $times): self
    {
        return new self("{$times}x", fn ($traffic, $pool) => self::mixed($traffic, $pool, $times), $times);
    }

    /** The arrivals of 0.8x, with requests that take twice as long. */
    public static function slowed(): self
    {
        return new self('slowed', fn ($traffic, $pool) => self::mixed($traffic, $pool, 0.8, 2), slowness: 2);
    }

    /** One client at three times capacity, among twenty who use half of it. */
    public static function oneClient(): self
    {
        return new self('one client', function (Traffic $traffic, Pool $pool) {
            [$path, $all] = ["/normal?{$pool->query()}", $pool->capacity() * self::SECONDS];

            return $traffic->add($path, 3 * $all, 0, self::SECONDS)
                ->add($path . self::WATCHED, $all / 2, 0, self::SECONDS, range(1, 20));
        });
    }

    /** As many at once as take 0.4 s. Slow requests come first, so that a pool on demand has its workers. */
    public static function burst(): self
    {
        return new self('burst', fn (Traffic $traffic, Pool $pool) => $traffic
            ->add("/low?{$pool->query(4)}", $pool->workers(), 0, 0.3)
            ->add("/low?{$pool->query()}" . self::WATCHED, $pool->capacity() * 0.4, 1.2, 1.2, range(1, 50)));
    }

    /** 10x on one pool, and low priority at 0.8x on another of the same master. Only the other is watched. */
    public static function twoPools(): self
    {
        return new self('two pools', function (Traffic $traffic, Pool $pool) {
            $all = $pool->capacity() * self::SECONDS;

            return $traffic->add("/low?{$pool->query()}", 10 * $all, 0, self::SECONDS, range(1, 50))
                ->add("/other/?{$pool->query()}" . self::WATCHED, 0.8 * $all, 0, self::SECONDS, range(1, 50));
        }, hasOtherPool: true);
    }

    public function traffic(Pool $pool): Traffic
    {
        return ($this->fill)(new Traffic(), $pool);
    }

    public static function isWatched(string $path): bool
    {
        return str_ends_with($path, self::WATCHED);
    }

    private static function mixed(Traffic $traffic, Pool $pool, float $times, float $slowness = 1): Traffic
    {
        [$query, $all] = [$pool->query($slowness), $pool->capacity() * self::SECONDS];
        $low = "/low?$query" . ($times * $slowness < 1 ? self::WATCHED : '');

        return $traffic->add("/high?$query" . self::WATCHED, self::HIGH_SHARE * $all, 0, self::SECONDS, range(1, 50))
            ->add($low, ($times - self::HIGH_SHARE) * $all, 0, self::SECONDS, range(1, 50));
    }
}
