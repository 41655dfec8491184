<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Symfony;

use RateLimiter\Symfony\RateLimiterFactory;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;

final class Controller
{
    public function __construct(private readonly RateLimiterFactory $anonymousApiLimiter)
    {
    }

    public function api(Request $request): Response
    {
        $limit = $this->anonymousApiLimiter->create($request->getClientIp())->consume();

        return new Response((string) $limit->getRemainingTokens(), $limit->isAccepted() ? 200 : 429);
    }

    public function login(): Response
    {
        return new Response('Welcome');
    }
}
