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

    /** The requests that any rule denied. */
    public int $denied = 0;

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

    /** @param array<string, bool> $deniedByKey the keys of one request */
    public function count(array $deniedByKey, int $time): void
    {
        $judged = $denying = [];
        $isRefused = false;
        foreach ($deniedByKey as $key => $isDenied) {
            $rule = (string) \strstr($key, '|', true);
            $judged[$rule] ??= $this->requests[$rule] = ($this->requests[$rule] ?? 0) + 1;
            if ($isDenied) {
                $denying[$rule] ??= $this->denials[$rule] = ($this->denials[$rule] ?? 0) + 1;
                $isRefused = $isRefused || !\str_ends_with($rule, '#shadow');
                $this->countDenial($key, $time);
            }
        }
        $this->denied += (int) $isRefused;
    }

    private function countDenial(string $key, int $time): void
    {
        $this->denialsByKey[$key] = ($this->denialsByKey[$key] ?? 0) + 1;
        $this->first[$key] ??= $time;
        $this->last[$key] = $time;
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
