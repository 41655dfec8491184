<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** Workers that hit each key in turn, without end, from when this is made until `finish()`. */
final class Load
{
    private readonly array $workers;
    private readonly string $folder;

    /** @param list<string> $keys */
    public function __construct(string $dsn, array $keys, string $limit, int $workers = 4)
    {
        $this->folder = TempDir::create();
        $variables = ['dsn' => $dsn, 'keys' => $keys, 'limit' => $limit, 'folder' => $this->folder];
        $this->workers = array_map(
            fn () => new Script('return ' . self::class . '::work($dsn, $keys, $limit, $folder);', $variables),
            range(1, $workers),
        );
        $this->awaitRound();
    }

    /** Returns once every worker has hit every key again. */
    public function awaitRound(): void
    {
        $rounds = array_map(fn ($worker) => strlen($worker->process->output()), $this->workers);
        foreach ($this->workers as $number => $worker) {
            $worker->process->await(fn () => strlen($worker->process->output()) > $rounds[$number] + 1, 'a round');
        }
    }

    /**
     * Lets each worker go on until the store has answered for every key.
     *
     * @return array{admitted: array<string, int>, degraded: array<string, int>, slowest: float, recovery: float}
     *     counts by key, the longest call, and how long the last worker went on
     */
    public function finish(): array
    {
        $start = microtime(true);
        touch("$this->folder/finish");
        $reports = array_map(fn ($worker) => $worker->result(30), $this->workers);
        $sum = fn ($field) => array_map(
            fn ($counts) => array_sum((array) $counts),
            array_merge_recursive(...array_column($reports, $field)),
        );

        return [
            'admitted' => $sum('admitted'),
            'degraded' => $sum('degraded'),
            'slowest' => max(array_column($reports, 'slowest')),
            'recovery' => max(array_column($reports, 'ended')) - $start,
        ];
    }

    /** A worker's own process. */
    public static function work(string $dsn, array $keys, string $limit, string $folder): array
    {
        $report = ['admitted' => array_fill_keys($keys, 0), 'degraded' => [], 'slowest' => 0];
        do {
            $isLast = file_exists("$folder/finish");
            foreach ($keys as $key) {
                $start = microtime(true);
                $decision = (new \RateLimiter($dsn))->consume($key, $limit);
                $report['slowest'] = max($report['slowest'], microtime(true) - $start);
                if ($decision->degraded) {
                    $report['degraded'][$key] = ($report['degraded'][$key] ?? 0) + 1;
                    $isLast = false;
                } elseif ($decision->allowed) {
                    $report['admitted'][$key]++;
                }
            }
            echo '.';
            usleep(1_000);
        } while (!$isLast);

        return $report + ['ended' => microtime(true)];
    }
}
