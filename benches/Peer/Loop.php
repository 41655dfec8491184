<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Peer;

final class Loop
{
    /** A side's loop over a peer whose `consume` gives the array of `Decision::toArray()`. */
    public static function over(LuaLimiter|ApcuCounter $limiter): \Closure
    {
        return static function (array $keys) use ($limiter): array {
            $allowed = 0;
            foreach ($keys as $key) {
                $answer = $limiter->consume($key);
                $allowed += (int) $answer['allowed'];
            }

            return [$allowed, $answer];
        };
    }
}
