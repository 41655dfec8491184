<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

/** Runs the sides of a row in turn, round after round, and checks every round's answers. */
final class Contest
{
    private const SMALL_LIMIT = 6;

    public function __construct(private readonly int $rounds)
    {
    }

    /**
     * @param \Closure $sides takes a limit and gives the sides, ours first
     * @param bool $sameTimes whether the sides run one algorithm, and so must agree on `reset` and `retryAfter`
     * @return list<Series>
     */
    public function run(\Closure $sides, Workload $work, bool $sameTimes = true): array
    {
        self::compareAnswers($sides, $sameTimes);

        return $this->interleave($sides($work->limit), function (Side $side, Series $series) use ($work) {
            $sample = self::round($side, $work);
            $series->bytes ??= $side->bytesPerKey(count($work->distinct));

            return $sample;
        });
    }

    /**
     * Times a call of ours that has no peer.
     *
     * @param \Closure $prepare readies the store before each round, and gives the arguments
     * @param \Closure $call is timed on each argument, and says whether its answer was right
     * @return list<Series>
     */
    public function alone(Store $store, \Closure $prepare, \Closure $call): array
    {
        $side = (object) ['name' => Ours::NAME, 'role' => Role::Ours];

        return $this->interleave([$side], function () use ($store, $prepare, $call): Sample {
            $arguments = $prepare();
            $meter = new Meter($store->server);
            $answers = array_map($call, $arguments);
            $sample = $meter->stop(count($arguments));
            WrongAnswer::unless(count($arguments), count(array_filter($answers)), 'Counting the right answers');

            return $sample;
        });
    }

    /**
     * The first round warms up and is dropped. Each round starts with another side.
     *
     * @param list<object> $sides each with a `name` and a `role`
     * @param \Closure $round takes a side and its Series, and gives a Sample
     * @return list<Series>
     */
    public function interleave(array $sides, \Closure $round): array
    {
        $series = array_map(fn ($side) => new Series($side->name, $side->role), $sides);
        for ($number = 0; $number <= $this->rounds; $number++) {
            foreach (array_keys($sides) as $turn) {
                $index = ($number + $turn) % count($sides);
                $sample = $round($sides[$index], $series[$index]);
                if ($number > 0) {
                    $series[$index]->samples[] = $sample;
                }
            }
        }

        $baseline = current(array_filter($series, fn ($one) => $one->role === Role::Baseline)) ?: null;
        foreach ($series as $one) {
            $one->baseline = $one === $baseline ? null : $baseline;
        }

        return $series;
    }

    /** For rows that measure a small difference between large times. */
    public function longer(): self
    {
        return new self(2 * $this->rounds + 1);
    }

    private static function round(Side $side, Workload $work): Sample
    {
        ($side->clear)($work->distinct);
        if ($work->before) {
            ($side->run)($work->before);
        }
        $allowed = 0;
        $meter = new Meter($side->server);
        for ($pass = 0; $pass < $side->passes; $pass++) {
            [$count, $last] = ($side->run)($work->timed);
            $allowed += $count;
        }
        $sample = $meter->stop(count($work->timed) * $side->passes);
        if ($last !== null) {
            [$rightAllowed, $rightRemaining] = $work->expected($side->passes);
            WrongAnswer::unless($rightAllowed, $allowed, "$side->name, for the hits allowed,");
            WrongAnswer::unless($rightRemaining, $side->fieldsOf($last)['remaining'], "$side->name, for remaining,");
        }

        return $sample;
    }

    /** Takes one key past a small limit on each side, and compares every field of every answer. */
    public static function compareAnswers(\Closure $sides, bool $sameTimes = true): void
    {
        $ours = [];
        foreach ($sides(self::SMALL_LIMIT) as $side) {
            if ($side->role === Role::Reference || $side->role === Role::Baseline) {
                continue;
            }
            ($side->clear)(['user:1']);
            for ($hit = 1; $hit <= self::SMALL_LIMIT + 2; $hit++) {
                $fields = $side->fieldsOf(($side->run)(['user:1'])[1]);
                $ours[$hit] ??= $fields;
                $what = "$side->name, hit $hit,";
                WrongAnswer::unless($hit <= self::SMALL_LIMIT, $fields['allowed'], $what);
                WrongAnswer::unless(max(0, self::SMALL_LIMIT - $hit), $fields['remaining'], "$what for remaining");
                WrongAnswer::unless($fields['allowed'], $fields['retryAfter'] === null, "$what for no retryAfter");
                foreach ($sameTimes ? ['reset', 'retryAfter'] : [] as $time) {
                    // The sides run a moment apart.
                    if (isset($fields[$time]) && abs($fields[$time] - $ours[$hit][$time]) > 2) {
                        WrongAnswer::unless($ours[$hit][$time], $fields[$time], "$what for $time");
                    }
                }
            }
            ($side->clear)(['user:1']);
        }
    }
}
