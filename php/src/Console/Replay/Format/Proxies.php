<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * What the command was told of the proxies in front of the server.
 *
 * @internal
 */
final class Proxies
{
    public const USUAL_HEADER = 'X-Forwarded-For';

    public function __construct(public readonly string $header, public readonly bool $areTrusted)
    {
    }

    public function useUsualHeader(): bool
    {
        return \strcasecmp($this->header, self::USUAL_HEADER) === 0;
    }
}
