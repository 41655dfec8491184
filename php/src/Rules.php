<?php

declare(strict_types=1);

namespace RateLimiter;

use RateLimiter\Http\RulesFile;
use RateLimiter\Http\User;
use RateLimiter\Internal\RuleSet;

/** Checked rules, for the middleware and for code outside HTTP. */
final class Rules
{
    /** @internal */
    public readonly RuleSet $compiled;

    /**
     * Where the rules' callables are.
     *
     * @internal
     * @var array<array-key, mixed>
     */
    public readonly array $source;

    /**
     * @param array<array-key, mixed>|Limit|string|RuleSet $rules rules by pattern, or one limit for everything
     * @throws \ValueError naming the rule that is wrong
     */
    public function __construct(array|Limit|string|RuleSet $rules = '100/minute')
    {
        $this->compiled = $rules instanceof RuleSet ? $rules : RuleSet::compile($rules);
        $this->source = \is_array($rules) ? $rules : [];
    }

    /**
     * Reads JSON, or a `.php` file that returns the rules. It is cheap enough to call on every request.
     *
     * @throws \ValueError naming the file, the rule and the cause
     */
    public static function fromFile(string $path): self
    {
        // @mago-expect analysis:avoid-catching-error
        try {
            return new self(RulesFile::read($path));
        } catch (\ValueError $error) {
            throw new \ValueError("$path: {$error->getMessage()}", previous: $error);
        }
    }

    /**
     * The array for `consumeAll`, under the keys that the middleware uses. It is empty if nothing is limited.
     * Shadows, permits and whatever needs a callable are left out.
     *
     * @param string|int|array<array-key, mixed>|object $client a user or their id, an address, or to leave no doubt
     *     `user:ID`, `key:API_KEY` or `ip:ADDRESS`
     * @param ?string $address a user's or a key's address; without it, buckets by `ip` are left out
     * @param array<string, mixed> $input the values for `input:` parts
     * @param string $name the middleware's `name`
     * @return array<string, Limit>
     */
    public function limitsFor(
        string $method,
        string $path,
        string|int|array|object $client,
        ?string $plan = null,
        ?string $address = null,
        array $input = [],
        string $name = '',
        int $ipv6Prefix = 64,
    ): array {
        $client = \is_scalar($client) ? $client : 'user:' . User::id($client);

        return $this->compiled->limits($method, $path, $client, $plan, $address, $input, $name, $ipv6Prefix);
    }

    /**
     * The rule and the client of a key, or null if no rule made it.
     *
     * @return ?array{rule: string, client: string}
     */
    public static function splitKey(string $key): ?array
    {
        return RuleSet::splitKey($key);
    }
}
