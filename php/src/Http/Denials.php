<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use RateLimiter\Decision;

/**
 * The responses to requests that do not reach the handler.
 *
 * @internal
 */
final class Denials
{
    private const QUOTA_EXCEEDED = 'https://iana.org/assignments/http-problem-types#quota-exceeded';
    private const TITLES = [
        400 => 'Bad Request',
        411 => 'Length Required',
        413 => 'Content Too Large',
        429 => 'Too Many Requests',
        503 => 'Service Unavailable',
    ];

    /** @param ?\Closure(ServerRequestInterface, Decision, int): ResponseInterface $onDenied */
    public function __construct(
        private readonly Responses $responses,
        private readonly string $headerStyle,
        private readonly ?\Closure $onDenied,
    ) {
    }

    public function respond(ServerRequestInterface $request, Decision $decision, int $status): ResponseInterface
    {
        $response = $this->onDenied !== null
            ? ($this->onDenied)($request, $decision, $status)
            : $this->problem($status, self::detail($status, $decision), $this->members($status, $decision));

        foreach ($decision->headers($this->headerStyle) + ['Cache-Control' => 'no-store'] as $name => $value) {
            if (!$response->hasHeader($name)) {
                $response = $response->withHeader($name, $value);
            }
        }

        return $response;
    }

    /**
     * An RFC 9457 problem.
     *
     * @param array<string, mixed> $members
     */
    public function problem(int $status, string $detail, array $members = ['retry_after' => null]): ResponseInterface
    {
        $problem = ['title' => self::TITLES[$status], 'status' => $status, 'detail' => $detail] + $members;

        return $this->responses->create($status, \json_encode($problem, \JSON_UNESCAPED_SLASHES | \JSON_THROW_ON_ERROR))
            ->withHeader('Content-Type', 'application/problem+json')
            ->withHeader('Cache-Control', 'no-store');
    }

    private static function detail(int $status, Decision $decision): string
    {
        $seconds = $decision->retryAfter;
        $advice = $seconds === null ? '' : " Try again in $seconds " . ($seconds === 1 ? 'second.' : 'seconds.');

        return match (true) {
            $status === 503 => 'The rate limit cannot be checked at the moment.',
            $status === 413 => 'The body is larger than the rate limit can ever admit.',
            $seconds === null => 'The rate limit can never admit this request.',
            default => 'The rate limit is exceeded.',
        } . $advice;
    }

    /** @return array<string, mixed> */
    private function members(int $status, Decision $decision): array
    {
        $members = ['retry_after' => $decision->retryAfter];

        return $status === 429 && $this->headerStyle === 'draft-10'
            ? $members + ['type' => self::QUOTA_EXCEEDED, 'violated-policies' => $decision->violated()]
            : $members;
    }
}
