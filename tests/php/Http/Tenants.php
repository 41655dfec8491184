<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

/** Callables that rules can name. */
final class Tenants
{
    public static function by($request): string
    {
        return $request->getHeaderLine('Tenant');
    }

    public static function isOwn($request): bool
    {
        return self::by($request) === 'own';
    }

    public static function limit(): string
    {
        return '4/hour';
    }

    public static function cost(): int
    {
        return 2;
    }

    public static function refundWhen($response): bool
    {
        return $response->getStatusCode() === 304;
    }
}
