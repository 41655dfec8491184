<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Nyholm\Psr7\Response;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\RequestHandlerInterface;

/** Answers with a status, or with what a closure gives: a status or a response. */
final class Handler implements RequestHandlerInterface
{
    public ?ServerRequestInterface $request = null;

    public function __construct(private readonly int|\Closure $answer = 200)
    {
    }

    public function handle(ServerRequestInterface $request): ResponseInterface
    {
        $this->request = $request;
        $answer = is_int($this->answer) ? $this->answer : ($this->answer)($request);

        return is_int($answer) ? new Response($answer) : $answer;
    }
}
