<?php

declare(strict_types=1);

namespace RateLimiter\Symfony;

use RateLimiter\Decision;
use RateLimiter\Limit;
use RateLimiter\StoreException;
use Symfony\Component\HttpFoundation\RateLimiter\RequestRateLimiterInterface;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\RateLimiter\RateLimit;
use Symfony\Component\Security\Http\SecurityRequestAttributes;

/**
 * The limiter for `login_throttling`: so many failures for a user name at an address, and five times as many for
 * the address.
 *
 * It cannot be peeked on purpose. Symfony then charges before it checks the password, so parallel guesses cannot
 * overshoot, and calls `reset()` after a success.
 */
final class LoginRateLimiter implements RequestRateLimiterInterface
{
    private readonly Policy $account;
    private readonly Policy $address;

    /**
     * @param string $secret keys the hashes under which names and addresses are stored
     * @param string $id keeps two firewalls' counters apart
     */
    public function __construct(
        private readonly \RateLimiter $limiter,
        #[\SensitiveParameter] private readonly string $secret,
        int $maxAttempts = 5,
        string $interval = '1 minute',
        string $id = 'login',
    ) {
        $window = ['policy' => 'fixed_window', 'interval' => $interval];
        $this->account = new Policy(['id' => "$id.account", 'limit' => $maxAttempts] + $window);
        $this->address = new Policy(['id' => "$id.address", 'limit' => 5 * $maxAttempts] + $window);
    }

    public function consume(Request $request): RateLimit
    {
        /** @var array<string, Limit> $limits */
        $limits = [
            $this->accountKey($request) => $this->account->limit,
            $this->address->key($this->hash((string) $request->getClientIp())) => $this->address->limit,
        ];
        $decision = $this->limiter->consumeAll($limits);
        $request->attributes->set(self::class, $decision);

        return Limiter::rateLimit($decision, $decision->allowed);
    }

    /** A success is not counted, and clears the name's failures. The address keeps its own. */
    public function reset(Request $request): void
    {
        /** @var ?Decision $charge */
        $charge = $request->attributes->get(self::class);
        $charge?->refund();
        try {
            $this->limiter->reset($this->accountKey($request), (string) $this->account->limit);
        } catch (StoreException) {
            // An outage must not fail a good login. The extension has logged it, and the failures will expire.
        }
    }

    private function accountKey(Request $request): string
    {
        $name = (string) $request->attributes->get(SecurityRequestAttributes::LAST_USERNAME);

        return $this->account->key($this->hash("{$request->getClientIp()} " . mb_strtolower($name, 'UTF-8')));
    }

    private function hash(string $text): string
    {
        return substr(hash_hmac('sha256', $text, $this->secret), 0, 32);
    }
}
