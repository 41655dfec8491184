<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ServerRequestInterface;
use Psr\Log\LoggerInterface;
use RateLimiter\Decision;
use RateLimiter\Internal\Admission;
use RateLimiter\Internal\Matcher;
use RateLimiter\Rules;

/**
 * The middleware's records. They take the client from its key, and so hold no API key, e-mail address or path.
 *
 * @internal
 */
final class Log
{
    public function __construct(private readonly ?LoggerInterface $logger)
    {
    }

    public function decision(Decision $decision): void
    {
        if (!$decision->allowed && Admission::decidingKey($decision) === '') {
            $this->logger?->notice('Request shed: the server is overloaded');

            return;
        }
        $level = $decision->degraded ? 'warning' : ($decision->allowed ? 'debug' : 'notice');
        $outcome = ($decision->allowed ? 'allowed' : 'denied') . ($decision->degraded ? ' (degraded)' : '');
        $this->logger?->log($level, "Rate limit $outcome: {rule} for {client}", self::context($decision));
    }

    /** A shadow that denied, or a permit that was given in an outage. */
    public function notice(Decision $decision): void
    {
        if ($decision->allowed) {
            $this->decision($decision);
        } else {
            $this->always('info', 'Rate limit would have denied: {rule} for {client}', self::context($decision));
        }
    }

    public function proxyCountedAsClient(ServerRequestInterface $request, Matcher $matcher, string $header): void
    {
        [$peer, $isTrusted] = $matcher->origin($request->getServerParams(), $request->getHeaderLine($header));
        $message = $isTrusted
            ? 'Rate limiting finds no address in {header} from {peer}, so all clients behind it share one limit. '
                . 'Set forwardedHeader to the header that this proxy writes.'
            : 'Rate limiting ignores {header} from {peer}, so all clients behind it share one limit. '
                . 'If it is your proxy, add it to trustedProxies.';
        $this->always('warning', $message, ['header' => $header, 'peer' => $peer]);
    }

    /**
     * For what has no other way to be seen: without a logger it goes to PHP's error log.
     *
     * @param array<string, mixed> $context
     */
    private function always(string $level, string $message, array $context): void
    {
        if ($this->logger !== null) {
            $this->logger->log($level, $message, $context);

            return;
        }
        $values = [];
        foreach (\array_keys($context) as $name) {
            $values["{{$name}}"] = \is_string($context[$name]) ? $context[$name] : '';
        }
        \error_log('ratelimiter: ' . \strtr($message, $values));
    }

    /** @return array<string, mixed> */
    private static function context(Decision $decision): array
    {
        return (Rules::splitKey(Admission::decidingKey($decision)) ?? []) + [
            'violated' => $decision->violated(),
            'remaining' => $decision->remaining,
            'retry_after' => $decision->retryAfter,
            'degraded' => $decision->degraded,
        ];
    }
}
