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
use RateLimiter\Internal\Admission;
use RateLimiter\Internal\Matcher;
use RateLimiter\Limit;
use RateLimiter\Rules;

/**
 * Limits requests by rules. It is cheap to build per request, and safe to keep for many.
 *
 * Loading a class costs more than a decision, so an ordinary allowed request needs no other file.
 */
final class RateLimitMiddleware implements MiddlewareInterface
{
    private readonly Matcher $matcher;

    /** @var ?\Closure(ServerRequestInterface): bool */
    private ?\Closure $exempt = null;

    /** @var ?\Closure(string, ServerRequestInterface): bool */
    private ?\Closure $apiKey = null;

    private ?\Closure $plan = null;

    /** @var ?\Closure(ServerRequestInterface, Decision, int): ResponseInterface */
    private ?\Closure $onDenied = null;

    /**
     * @param array<array-key, mixed>|Rules|Limit|string $rules rules by pattern, or one limit for everything
     * @param list<string>|string $trustedProxies addresses, ranges, `private` or `cloudflare`: those whose
     *     `$forwardedHeader` is believed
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
        $this->matcher = new Matcher(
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
        $admission = $this->matcher->match(
            $request->getMethod(),
            $request->getUri()->getPath(),
            $request->getServerParams(),
            $request->getHeaderLine($this->forwardedHeader),
        );
        if ($admission === null || ($this->exempt !== null && ($this->exempt)($request))) {
            return $handler->handle($request);
        }

        // The rules say what they need, so that no callable's answer goes unused.
        $client = $plan = null;
        /** @var mixed $user */
        $user = $request->getAttribute('user');
        if ($user !== null && $user !== false) {
            $client = $admission->isByClient() ? 'user:' . User::id($user) : null;
        } elseif ($this->apiKey !== null && $admission->isByClient()) {
            $key = $request->getHeaderLine('X-API-Key');
            $client = $key !== '' && ($this->apiKey)($key, $request) ? "key:$key" : null;
        }
        if (($user !== null || $this->plan !== null) && $admission->isByPlan()) {
            $plan = User::plan($request, $this->plan);
        }
        if ($admission->isPlain()) {
            $decision = $admission->admit($this->limiter, $client, $plan, []);

            return $this->respond($admission, $decision, $request, $handler);
        }

        try {
            [$answers, $request] = $this->answer($admission, $request);
        } catch (UnusableBody $refusal) {
            return $this->denials()->problem((int) $refusal->getCode(), $refusal->getMessage());
        }
        $decision = $admission->admit($this->limiter, $client, $plan, $answers);

        return $this->respondAndFinish($admission, $decision, $request, $handler);
    }

    /** @return array{list<mixed>, ServerRequestInterface} the answers, and the request with a body left to read */
    private function answer(Admission $admission, ServerRequestInterface $request): array
    {
        $answers = [];
        $body = null;
        foreach ($admission->questions() as [$kind, $path]) {
            /** @var mixed $answer */
            $answer = match ($kind) {
                'size' => ($body ??= new Body($request, new Responses($this->responseFactory)))->size(),
                'input' => ($body ??= new Body($request, new Responses($this->responseFactory)))->field($path[0]),
                'header' => $request->getHeaderLine($path[0]),
                'cookie' => Variables::cookie($request, $path),
                'query' => Variables::query($request, $path),
                'callable' => $this->call($path, $request),
            };
            $answers[] = $answer instanceof \Stringable ? (string) $answer : $answer;
            $request = $body->request ?? $request;
        }

        return [$answers, $request];
    }

    /**
     * Compiled rules outlive the request, so they hold only the keys that lead to a callable.
     *
     * @param list<string> $path
     */
    private function call(array $path, object ...$arguments): mixed
    {
        $rules = $this->rules instanceof Rules ? $this->rules->source : $this->rules;
        /** @var callable $callable */
        $callable = \array_reduce($path, static fn (array $within, string $key): mixed => $within[$key], $rules);

        return $callable(...$arguments);
    }

    private function respondAndFinish(
        Admission $admission,
        ?Decision $decision,
        ServerRequestInterface $request,
        RequestHandlerInterface $handler,
    ): ResponseInterface {
        [$status, $refunds] = [null, []];
        try {
            if ($admission->isProxyWarningDue()) {
                (new Log($this->logger))->proxyCountedAsClient($request, $this->matcher, $this->forwardedHeader);
            }
            foreach ($admission->notices($this->limiter) as $notice) {
                (new Log($this->logger))->notice($notice);
            }
            $response = $this->respond($admission, $decision, $request, $handler);
            if ($decision?->allowed !== false) {
                foreach ($admission->refundCallables() as $path) {
                    $refunds[] = \boolval($this->call($path, $response, $request));
                }
                $status = $response->getStatusCode();
            }

            return $response;
        } finally {
            $admission->finish($this->limiter, $decision, $status, $refunds);
        }
    }

    /** @param ?Decision $decision null where no limit applies, as on an unlimited plan */
    private function respond(
        Admission $admission,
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
            return $this->denials()->respond($request, $decision, $admission->refusalStatus($decision));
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
