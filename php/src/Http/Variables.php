<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ServerRequestInterface;

/**
 * A request's cookies and the fields of its query, whether or not they have been parsed.
 *
 * @internal
 */
final class Variables
{
    /** @param list<string> $spellings */
    public static function cookie(ServerRequestInterface $request, array $spellings): ?string
    {
        $cookies = $request->getCookieParams();
        if ($cookies === []) {
            foreach (\explode(';', \implode(';', $request->getHeader('Cookie'))) as $pair) {
                $halves = \explode('=', $pair, 2);
                if (\in_array(\ltrim($halves[0]), $spellings, true)) {
                    return \rawurldecode($halves[1] ?? '');
                }
            }
        }

        return self::find($cookies, $spellings);
    }

    /** @param list<string> $spellings */
    public static function query(ServerRequestInterface $request, array $spellings): ?string
    {
        $fields = $request->getQueryParams();
        if ($fields === []) {
            // It warns of a query with more than max_input_vars fields.
            @\parse_str($request->getUri()->getQuery(), $fields);
        }

        return self::find($fields, $spellings);
    }

    /**
     * @param array<array-key, mixed> $variables
     * @param list<string> $spellings
     */
    private static function find(array $variables, array $spellings): ?string
    {
        /** @var mixed $value */
        $value = $variables[$spellings[1]] ?? $variables[$spellings[0]] ?? null;

        return \is_scalar($value) ? (string) $value : null;
    }
}
