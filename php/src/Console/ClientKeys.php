<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Limit;
use RateLimiter\Rules;

/**
 * The keys that the middleware charges for one client, under every rule and plan.
 *
 * @internal
 */
final class ClientKeys
{
    private readonly Rules $rules;
    private readonly ClientName $client;

    /** @var list<array{rule: string, plans: list<string>, dependsOn: list<string>}> */
    private readonly array $outline;

    /** @var array<string, string> */
    private array $input = [];

    public function __construct(private readonly Arguments $given)
    {
        $this->rules = Rules::fromFile((string) $given->text('rules'));
        $this->client = new ClientName((string) $given->text('key'), $given->count('ipv6-prefix'));
        $this->outline = $this->chosen($this->rules->compiled->outline());
        foreach ($given->texts('input') as $field) {
            $pair = \explode('=', $field, 2);
            $this->input[$pair[0]] = $pair[1] ?? throw new \ValueError('--input takes FIELD=VALUE');
        }
    }

    /** @return list<Target> */
    public function targets(bool $withShared): array
    {
        $plans = $this->given->texts('plan')
            ?: \array_unique(\array_merge(['default'], ...\array_column($this->outline, 'plans')));
        $limits = $plansWith = [];
        foreach ($plans as $plan) {
            foreach ($this->limits($plan) as $key => $limit) {
                $limits[$key][(string) $limit] = $limit;
                $plansWith[$key][(string) $limit][] = $plan;
            }
        }

        $targets = [];
        foreach ($limits as $key => $byText) {
            $parts = Rules::splitKey($key) ?? ['rule' => '', 'client' => ''];
            if (!$this->isChosen($parts['rule']) || ($parts['client'] === 'global' && !$withShared)) {
                continue;
            }
            foreach ($byText as $text => $limit) {
                $own = $plansWith[$key][$text] ?? [];
                $own = \count($own) === \count($plans) ? [] : $own;
                $targets[] = new Target($this->client->storedKey($key), $limit, $own);
            }
        }

        return $targets;
    }

    /** @return list<string> what the targets leave out, lest the client be taken for wholly free or blocked */
    public function omissions(): array
    {
        $reasons = ['callable' => 'what a callable decides', 'concurrency' => 'permits', 'param' => 'param: buckets']
            + ($this->input !== [] ? [] : [
                'input' => 'buckets by a body field; name one with --input FIELD=VALUE',
                'header' => 'buckets by a header or a cookie; name one with --input header:NAME=VALUE',
                'query' => 'buckets by the query; name one with --input query:NAME=VALUE',
            ]);
        $omissions = [];
        foreach ($this->outline as ['rule' => $rule, 'dependsOn' => $needs]) {
            foreach (\array_intersect_key($reasons, \array_flip($needs)) as $reason) {
                $omissions[] = "$rule: this leaves out $reason";
            }
        }

        return \array_values(\array_unique($omissions));
    }

    /** @return array<string, Limit> */
    private function limits(string $plan): array
    {
        return $this->rules->compiled->limits(
            'GET',
            null,
            $this->client->text,
            $plan,
            $this->given->text('address'),
            $this->input,
            $this->given->text('name') ?? '',
            $this->client->ipv6Prefix,
        );
    }

    /**
     * @param list<array{rule: string, plans: list<string>, dependsOn: list<string>}> $outline
     * @return list<array{rule: string, plans: list<string>, dependsOn: list<string>}>
     */
    private function chosen(array $outline): array
    {
        $chosen = \array_values(\array_filter($outline, fn (array $rule): bool => $this->isChosen($rule['rule'])));
        $known = \implode(', ', \array_unique(\array_column($outline, 'rule')));

        return $chosen ?: throw new \ValueError("There is no such rule. The rules are: $known");
    }

    /** `$rule` is as in a key: percent-encoded, and perhaps after the middleware's name. */
    private function isChosen(string $rule): bool
    {
        $wanted = $this->given->text('rule');
        $id = (string) \preg_replace('/^.*@/', '', $rule);

        return $wanted === null || \in_array($wanted, [$rule, $id, \rawurldecode($id)], true);
    }
}
