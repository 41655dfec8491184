<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

use RateLimiter\Rules;

/**
 * Counts requests and denials by rule, exactly, and denials by client, in bounded memory.
 *
 * @internal
 * @psalm-type Client = array{client: string, denied: int, first: string, last: string}
 */
final class Tally
{
    /** At this many denied keys, the half that was denied least is forgotten. */
    public const MAX_KEYS = 120_000;

    /** False once the figures for clients are lower bounds. */
    public bool $isExact = true;

    /** @var array<string, int> */
    public array $requests = [];

    /** @var array<string, int> */
    public array $denials = [];

    /** @var array<string, int> */
    private array $denialsByKey = [];

    /** @var array<string, int> */
    private array $first = [];

    /** @var array<string, int> */
    private array $last = [];

    public function countRequest(string $rule): int
    {
        return $this->requests[$rule] = ($this->requests[$rule] ?? 0) + 1;
    }

    /** @param list<string> $keys those that denied one request */
    public function countDenial(array $keys, int $time): void
    {
        $rules = [];
        foreach ($keys as $key) {
            $this->denialsByKey[$key] = ($this->denialsByKey[$key] ?? 0) + 1;
            $this->first[$key] ??= $time;
            $this->last[$key] = $time;
            $rule = (string) \strstr($key, '|', true);
            $rules[$rule] ??= $this->denials[$rule] = ($this->denials[$rule] ?? 0) + 1;
        }
        if (\count($this->denialsByKey) >= self::MAX_KEYS) {
            \arsort($this->denialsByKey);
            $this->denialsByKey = \array_slice($this->denialsByKey, 0, self::MAX_KEYS >> 1);
            $this->first = \array_intersect_key($this->first, $this->denialsByKey);
            $this->last = \array_intersect_key($this->last, $this->denialsByKey);
            $this->isExact = false;
        }
    }

    /** @return array<string, array{count: int, top: list<Client>}> each rule's denied clients, most denied first */
    public function clients(int $rows): array
    {
        \arsort($this->denialsByKey);
        $counts = $tops = [];
        foreach ($this->denialsByKey as $key => $denied) {
            ['rule' => $rule, 'client' => $client] = Rules::splitKey($key) ?? ['rule' => '', 'client' => $key];
            $counts[$rule] = ($counts[$rule] ?? 0) + 1;
            if ($counts[$rule] <= $rows) {
                $times = ['first' => self::time($this->first[$key]), 'last' => self::time($this->last[$key])];
                $tops[$rule][] = ['client' => $client, 'denied' => $denied] + $times;
            }
        }

        $clients = [];
        foreach ($counts as $rule => $count) {
            $clients[$rule] = ['count' => $count, 'top' => $tops[$rule] ?? []];
        }

        return $clients;
    }

    public static function time(int $second): string
    {
        return \gmdate('Y-m-d\TH:i:s\Z', $second);
    }
}
