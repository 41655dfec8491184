<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use RateLimiter\Decision;
use RateLimiter\Internal\Admission;

/**
 * The responses to requests that do not reach the handler.
 *
 * @internal
 */
final class Denials
{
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
            : $this->problem($status, $decision);

        foreach ($decision->headers($this->headerStyle) + ['Cache-Control' => 'no-store'] as $name => $value) {
            if (!$response->hasHeader($name)) {
                $response = $response->withHeader($name, $value);
            }
        }

        return $response;
    }

    public function problem(int $status, Decision|string $cause): ResponseInterface
    {
        return $this->responses->create($status, Admission::problem($status, $cause, $this->headerStyle))
            ->withHeader('Content-Type', 'application/problem+json')
            ->withHeader('Cache-Control', 'no-store');
    }
}
