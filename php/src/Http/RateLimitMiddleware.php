<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ResponseFactoryInterface;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\MiddlewareInterface;
use Psr\Http\Server\RequestHandlerInterface;
use Psr\Log\LoggerInterface;
use RateLimiter\Decision;
use RateLimiter\Internal\Gate;
use RateLimiter\Internal\Visit;
use RateLimiter\Limit;
use RateLimiter\Rules;

/**
 * Limits requests by rules. It is cheap to build per request, and safe to keep for many.
 *
 * Loading a class costs more than a decision, so an ordinary allowed request needs no other file.
 */
final class RateLimitMiddleware implements MiddlewareInterface
{
    private readonly Gate $gate;

    /** @var ?\Closure(ServerRequestInterface): bool */
    private ?\Closure $exempt = null;

    /** @var ?\Closure(string, ServerRequestInterface): bool */
    private ?\Closure $apiKey = null;

    private ?\Closure $plan = null;

    /** @var ?\Closure(ServerRequestInterface, Decision, int): ResponseInterface */
    private ?\Closure $onDenied = null;

    /**
     * @param array<array-key, mixed>|Rules|Limit|string $rules rules by pattern, or one limit for everything
     * @param list<string>|string $trustedProxies addresses and ranges whose `$forwardedHeader` is believed
     * @param list<string>|string|(callable(ServerRequestInterface): bool) $exempt ranges, or a test
     * @param ?callable(string, ServerRequestInterface): bool $apiKey whether an `X-API-Key` is genuine
     * @param ?callable(ServerRequestInterface): (string|int|\UnitEnum|null) $plan
     * @param string $headers `ratelimit`, `x-ratelimit`, `draft-10` or `none`
     * @param string $name keeps this instance's counters apart from those of others
     * @param float $maxWait the seconds that a queue may hold a request, where its rule does not say
     * @param ?callable(ServerRequestInterface, Decision, int): ResponseInterface $onDenied also given the status
     * @throws \ValueError naming the rule or argument that is wrong
     */
    public function __construct(
        private readonly \RateLimiter $limiter,
        private readonly array|Rules|Limit|string $rules = '100/minute',
        array|string $trustedProxies = [],
        private readonly string $forwardedHeader = 'X-Forwarded-For',
        int $ipv6Prefix = 64,
        array|string|callable $exempt = [],
        ?callable $apiKey = null,
        ?callable $plan = null,
        private readonly string $headers = 'ratelimit',
        string $name = '',
        float $maxWait = 1.0,
        private readonly ?ResponseFactoryInterface $responseFactory = null,
        private readonly ?LoggerInterface $logger = null,
        ?callable $onDenied = null,
    ) {
        if ($exempt && \is_callable($exempt)) {
            /** @var callable(ServerRequestInterface): bool $exempt */
            $this->exempt = $exempt(...);
            $exempt = [];
        }
        if ($apiKey !== null) {
            $this->apiKey = $apiKey(...);
        }
        if ($plan !== null) {
            $this->plan = $plan(...);
        }
        if ($onDenied !== null) {
            $this->onDenied = $onDenied(...);
        }
        $this->gate = new Gate(
            $rules instanceof Rules ? $rules->compiled : $rules,
            $trustedProxies,
            $forwardedHeader,
            $ipv6Prefix,
            $exempt,
            $headers,
            $name,
            $maxWait,
        );
    }

    public function process(ServerRequestInterface $request, RequestHandlerInterface $handler): ResponseInterface
    {
        $visit = $this->gate->visit(
            $request->getMethod(),
            $request->getUri()->getPath(),
            $request->getServerParams(),
            $request->getHeaderLine($this->forwardedHeader),
        );
        if ($visit === null || ($this->exempt !== null && ($this->exempt)($request))) {
            return $handler->handle($request);
        }

        $needs = $visit->needs();
        if ($needs & Visit::CLIENT) {
            /** @var mixed $user */
            $user = $request->getAttribute('user');
            if ($user !== null && $user !== false) {
                $visit->setUser(User::id($user));
            } elseif ($this->apiKey !== null) {
                $key = $request->getHeaderLine('X-API-Key');
                if ($key !== '' && ($this->apiKey)($key, $request)) {
                    $visit->setApiKey($key);
                }
            }
        }
        if ($needs & Visit::PLAN) {
            $visit->setPlan(User::plan($request, $this->plan));
        }
        if ($needs & Visit::PROXY_WARNING) {
            (new Log($this->logger))->untrustedProxy($request, $this->forwardedHeader);
        }
        if ($needs & Visit::EXTRAS) {
            $callables = new Callables($this->rules instanceof Rules ? $this->rules->source : $this->rules);
            $extras = new Extras($this->limiter, $visit, $callables, $this->denials(), new Log($this->logger));

            return $extras->process($request, $handler, $this->conclude(...));
        }

        return $this->conclude($visit, $visit->consume($this->limiter), $request, $handler);
    }

    /** @param ?Decision $decision null where no limit applies, as on an unlimited plan */
    private function conclude(
        Visit $visit,
        ?Decision $decision,
        ServerRequestInterface $request,
        RequestHandlerInterface $handler,
    ): ResponseInterface {
        if ($decision === null) {
            return $handler->handle($request);
        }
        if ($this->logger !== null) {
            (new Log($this->logger))->decision($decision);
        }
        if (!$decision->allowed) {
            return $this->denials()->respond($request, $decision, $visit->isTooLarge($decision));
        }

        $response = $handler->handle($request->withAttribute(Decision::class, $decision));
        $headers = $decision->headers($this->headers);
        if ($headers !== [] && $response->hasHeader(\array_key_first($headers))) {
            return StackedHeaders::merge($response, $headers);
        }
        foreach ($headers as $name => $value) {
            $response = $response->withHeader($name, $value);
        }

        return $response;
    }

    private function denials(): Denials
    {
        return new Denials(new Responses($this->responseFactory), $this->headers, $this->onDenied);
    }
}
