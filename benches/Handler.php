<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use Nyholm\Psr7\Response;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\RequestHandlerInterface;

/** An app that takes no time. */
final class Handler implements RequestHandlerInterface
{
    public function __construct(private readonly Response $response = new Response())
    {
    }

    public function handle(ServerRequestInterface $request): ResponseInterface
    {
        return $this->response;
    }
}
