<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay;

use RateLimiter\Console\Replay\Format\Proxies;
use RateLimiter\Console\Screen;
use RateLimiter\Rules;

/**
 * What a replay found.
 *
 * @internal
 * @psalm-import-type Client from Tally
 * @psalm-type RuleReport = array{
 *     rule: string, shadow: bool, requests: int, denied: int, clients_denied: int, top: list<Client>,
 *     unknown: list<string>
 * }
 */
final class Report
{
    /** What a rule may need that a log does not hold, and what is done about it. */
    private const UNKNOWN = [
        'client' => 'users and API keys, so each client is an address',
        'plan' => 'plans, so everyone has the default one (see --plan)',
        'input' => 'body fields, so its input: buckets are not judged',
        'header' => 'headers and cookies, so those buckets are not judged',
        'cost' => 'costs, so it is not judged',
        'callable' => 'what a closure answers, so those buckets are not judged',
        'refund' => 'what refundWhen\'s closure answers, so nothing is refunded',
        'concurrency' => 'how long requests last, so concurrency is not judged',
    ];

    public function __construct(
        private readonly Parser $parser,
        private readonly Timeline $timeline,
        private readonly Judge $judge,
        private readonly Tally $tally,
        private readonly Proxies $proxies,
    ) {
    }

    public function show(Screen $screen, Rules $rules, bool $hasPlan, int $rows): void
    {
        $reports = $this->rules($rules, $hasPlan, $rows);
        $totals = [
            'lines' => $this->parser->lines,
            'unreadable' => $this->parser->unreadable,
            'without_request' => $this->parser->withoutRequest,
            'out_of_order' => $this->timeline->tooLate,
            'requests' => $this->judge->requests,
            'denied' => $this->tally->denied,
            'evictions' => $this->judge->evictions(),
            'from' => Tally::time((int) $this->judge->first),
            'to' => Tally::time((int) $this->judge->last),
        ];
        $warnings = $this->warnings();

        $table = [];
        foreach ($totals as $name => $value) {
            $table[] = [\strtr($name, '_', ' '), $value];
        }
        $screen->show($totals + ['rules' => $reports, 'warnings' => $warnings], [
            ...Screen::table($table),
            ...\array_merge(...\array_map(self::lines(...), $reports)),
            ...($warnings === [] ? [] : ['', ...$warnings]),
        ]);
    }

    /** @return list<RuleReport> */
    private function rules(Rules $rules, bool $hasPlan, int $rows): array
    {
        $unknown = [];
        foreach ($rules->compiled->outline() as ['rule' => $rule, 'plans' => $plans, 'dependsOn' => $needs]) {
            $unknown[$rule] = [...($unknown[$rule] ?? []), ...$needs, ...($plans === [] || $hasPlan ? [] : ['plan'])];
        }

        /** @var array<array-key, list<string>> $unknown a name of digits becomes an int */
        $clients = $this->tally->clients($rows);
        $reports = [];
        foreach ($unknown as $rule => $needs) {
            $hasShadow = isset($this->tally->requests["$rule#shadow"]);
            $variants = ($hasShadow && !isset($this->tally->requests[$rule]) ? [] : [$rule => false])
                + ($hasShadow ? ["$rule#shadow" => true] : []);
            foreach ($variants as $variant => $isShadow) {
                $id = (string) $variant;
                $reports[] = [
                    'rule' => (string) $rule,
                    'shadow' => $isShadow,
                    'requests' => $this->tally->requests[$id] ?? 0,
                    'denied' => $this->tally->denials[$id] ?? 0,
                    'clients_denied' => $clients[$id]['count'] ?? 0,
                    'top' => $clients[$id]['top'] ?? [],
                    'unknown' => \array_values(\array_intersect(\array_keys(self::UNKNOWN), $needs)),
                ];
            }
        }

        return $reports;
    }

    /**
     * @param RuleReport $report
     * @return list<string>
     */
    private static function lines(array $report): array
    {
        $lines = ['', $report['rule'] . ($report['shadow'] ? ' (shadow)' : '') . ': ' . ($report['requests'] === 0
            ? 'no request judged'
            : \sprintf(
                '%d of %d denied (%.2f%%), clients denied: %d',
                $report['denied'],
                $report['requests'],
                100 * $report['denied'] / $report['requests'],
                $report['clients_denied'],
            ))];
        foreach ($report['unknown'] as $need) {
            $lines[] = '  The log does not show ' . (self::UNKNOWN[$need] ?? $need) . '.';
        }
        $rows = [['', 'DENIED', 'CLIENT', 'FIRST', 'LAST']];
        foreach ($report['top'] as $client) {
            $rows[] = ['', $client['denied'], $client['client'], $client['first'], $client['last']];
        }

        return [...$lines, ...($report['top'] === [] ? [] : Screen::table($rows))];
    }

    /** @return list<string> */
    private function warnings(): array
    {
        return \array_keys(\array_filter([
            'Counters were evicted, so there may be more denials. Run it again with a larger --size.'
                => $this->judge->evictions() > 0,
            'Requests far out of order were left out. Give rotated logs as separate files.'
                => $this->timeline->tooLate > 0,
            'So many clients were denied that their figures are lower bounds. Those of the rules are exact.'
                => !$this->tally->isExact,
            'Requests came through a proxy, and were counted against it. Name it in --trusted-proxies.'
                => $this->judge->fromUntrustedProxy > 0,
            "No line shows {$this->proxies->header}, so --trusted-proxies changed nothing. See --format."
                => $this->proxies->areTrusted && !$this->parser->sawForwardedHeader,
            'More than one line in a hundred could not be read. Check the log\'s format, and give it with --format.'
                => 100 * $this->parser->unreadable > $this->parser->lines,
        ]));
    }
}
