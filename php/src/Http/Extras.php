<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\RequestHandlerInterface;
use RateLimiter\Decision;
use RateLimiter\Internal\Visit;
use RateLimiter\Permit;
use RateLimiter\StoreException;

/**
 * Takes one request through rules that read its body, call callables, hold permits, queue, shadow or refund.
 *
 * @internal
 * @psalm-import-type Charge from Visit
 */
final class Extras
{
    /** @var list<Charge> */
    private array $charges = [];

    /** @var array<string, Permit> */
    private array $permits = [];

    public function __construct(
        private readonly \RateLimiter $limiter,
        private readonly Visit $visit,
        private readonly Callables $callables,
        private readonly Denials $denials,
        private readonly Log $log,
    ) {
    }

    /**
     * @param \Closure(Visit, ?Decision, ServerRequestInterface, RequestHandlerInterface): ResponseInterface $conclude
     *     denies the request, or hands it on
     */
    public function process(
        ServerRequestInterface $request,
        RequestHandlerInterface $handler,
        \Closure $conclude,
    ): ResponseInterface {
        try {
            $request = $this->answerQuestions($request);
        } catch (UnusableBody $refusal) {
            return $this->denials->problem($refusal->status, $refusal->getMessage());
        }
        $this->charges = $this->visit->charges();

        try {
            // Permits come first, because they can be given back exactly.
            $decision = $this->acquirePermits() ?? $this->visit->consume($this->limiter);
            if ($decision?->allowed === false) {
                return $conclude($this->visit, $decision, $request, $handler);
            }
            if ($decision !== null && $decision->delay > 0) {
                self::sleep($decision->delay);
            }
            $shadows = $this->tryShadows();
            $response = $conclude($this->visit, $decision, $request, $handler);
            $this->refund($decision, $shadows, $response, $request);

            return $response;
        } finally {
            foreach ($this->permits as $permit) {
                $permit->release();
            }
        }
    }

    /** Gives back the request, with a body that can still be read. */
    private function answerQuestions(ServerRequestInterface $request): ServerRequestInterface
    {
        $answers = [];
        $body = null;
        foreach ($this->visit->questions() as [$kind, $path]) {
            if ($kind === 'input') {
                $body ??= new BodyFields($request, $this->denials->responses);
                $answers[] = $body->get($path[0]);
                $request = $body->request;
            } else {
                $answers[] = $kind === 'size' ? BodySize::of($request) : $this->callables->call($path, $request);
            }
        }
        $asText = static fn (mixed $answer): mixed => $answer instanceof \Stringable ? (string) $answer : $answer;
        $this->visit->answer(\array_map($asText, $answers));

        return $request;
    }

    /** Gives the denial, if a permit is refused. */
    private function acquirePermits(): ?Decision
    {
        foreach ($this->charges as $index => ['kind' => $kind, 'key' => $key]) {
            if ($kind !== 'permit' || isset($this->permits[$key])) {
                continue;
            }
            [$permit, $decision] = $this->visit->acquire($this->limiter, $index);
            if (!$decision->allowed) {
                return $decision;
            }
            if ($decision->degraded) {
                $this->log->decision($decision);
            }
            if ($permit !== null) {
                $this->permits[$key] = $permit;
            }
        }

        return null;
    }

    /** @return array<string, Decision> by key */
    private function tryShadows(): array
    {
        $decisions = [];
        foreach ($this->charges as $charge) {
            ['kind' => $kind, 'key' => $key, 'limit' => $limit] = $charge;
            if ($kind !== 'shadow' || $limit === null || isset($decisions[$key])) {
                continue;
            }
            try {
                $maxWait = $charge['maxWait'] ?? 0;
                $decisions[$key] = $this->limiter->consumeAll([$key => $limit], $charge['cost'], $maxWait);
            } catch (StoreException) {
                // A trial must not fail a request that the real limits let through.
                break;
            }
            if ($decisions[$key]->violated() !== []) {
                $this->log->shadowDenial($decisions[$key]);
            }
        }

        return $decisions;
    }

    /**
     * A key that several rules share is refunded only if they all agree.
     *
     * @param array<string, Decision> $shadows
     */
    private function refund(
        ?Decision $decision,
        array $shadows,
        ResponseInterface $response,
        ServerRequestInterface $request,
    ): void {
        $verdicts = $refunded = $kept = [];
        foreach ($this->charges as $charge) {
            ['key' => $key, 'refundStatuses' => $statuses, 'refundCallable' => $path] = $charge;
            $isRefunded = $path === null
                ? \in_array($response->getStatusCode(), $statuses, true)
                : $verdicts[\serialize($path)] ??= \boolval($this->callables->call($path, $response, $request));
            if ($isRefunded && ($charge['kind'] === 'limit' || isset($shadows[$key]))) {
                $refunded[$key] = 0;
            } else {
                $kept[$key] = 0;
            }
        }
        $refunded = \array_diff_key($refunded, $kept);
        foreach (\array_intersect_key($shadows, $refunded) as $shadow) {
            $shadow->refund();
        }
        $enforced = \array_diff_key($refunded, $shadows);
        if ($enforced !== []) {
            $decision?->settle($enforced);
        }
    }

    /** A signal does not cut it short. */
    private static function sleep(float $seconds): void
    {
        $end = (float) \hrtime(true) / 1e3 + $seconds * 1e6;
        while (($left = (int) \ceil($end - (float) \hrtime(true) / 1e3)) > 0) {
            \usleep($left);
        }
    }
}
