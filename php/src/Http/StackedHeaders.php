<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ResponseInterface;

/**
 * Headers for a response that an inner middleware has already given some of the same style.
 *
 * @internal
 */
final class StackedHeaders
{
    /** @param array<string, string> $headers */
    public static function merge(ResponseInterface $response, array $headers): ResponseInterface
    {
        // The IETF fields are lists, with an item for each policy.
        $areLists = isset($headers['RateLimit']);
        if (!$areLists && !self::areStricter($headers, $response)) {
            return $response;
        }
        foreach ($headers as $name => $value) {
            $response = $response->withHeader($name, $areLists ? "{$response->getHeaderLine($name)}, $value" : $value);
        }

        return $response;
    }

    /**
     * An inner denial is the strictest, then less remaining, then a later reset.
     *
     * @param array<string, string> $headers
     */
    private static function areStricter(array $headers, ResponseInterface $response): bool
    {
        $prefix = isset($headers['RateLimit-Limit']) ? 'RateLimit-' : 'X-RateLimit-';
        $difference = static fn (string $field): int
            => (int) $headers[$prefix . $field] <=> (int) $response->getHeaderLine($prefix . $field);

        return $response->getStatusCode() !== 429 && ($difference('Remaining') ?: -$difference('Reset')) < 0;
    }
}
