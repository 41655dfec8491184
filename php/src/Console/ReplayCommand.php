<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Console\Replay\Format\Formats;
use RateLimiter\Console\Replay\Format\Proxies;
use RateLimiter\Console\Replay\Judge;
use RateLimiter\Console\Replay\LogFile;
use RateLimiter\Console\Replay\Parser;
use RateLimiter\Console\Replay\Report;
use RateLimiter\Console\Replay\Tally;
use RateLimiter\Console\Replay\Timeline;
use RateLimiter\Internal\Matcher;
use RateLimiter\Rules;
use Symfony\Component\Console\Input\InputArgument;
use Symfony\Component\Console\Input\InputOption;

/** @internal */
final class ReplayCommand extends Command
{
    private const OPTIONS = [
        'rules' => ['The rules file', null],
        'format' => ['A log_format or LogFormat, or a file with one; or combined, caddy, traefik or alb', null],
        'rows' => ['How many clients to show for each rule', '10'],
        'plan' => ['The plan that everyone has', null],
        'trusted-proxies' => ['The middleware\'s trustedProxies', ''],
        'forwarded-header' => ['The middleware\'s forwardedHeader', Proxies::USUAL_HEADER],
        'exempt' => ['The middleware\'s exempt ranges', ''],
        'ipv6-prefix' => ['The middleware\'s ipv6Prefix', '64'],
        'max-wait' => ['The middleware\'s maxWait', '1'],
        'script' => ['The app\'s SCRIPT_NAME, such as /shop/index.php', '/index.php'],
        'size' => ['Memory for the counters', '256M'],
    ];

    protected function configure(): void
    {
        $this->setDescription('Run access logs through rules, and show who would have been denied');
        $many = InputArgument::REQUIRED | InputArgument::IS_ARRAY;
        $this->addArgument('log', $many, 'Access logs, plain or gzipped; - is standard input');
        foreach (self::OPTIONS as $name => [$description, $default]) {
            $this->addOption($name, null, InputOption::VALUE_REQUIRED, $description, $default);
        }
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        $rules = Rules::fromFile($given->text('rules') ?? throw new \ValueError('Name the rules file with --rules'));
        $rows = $given->count('rows');
        $files = \array_map(static fn (string $name): LogFile => new LogFile($name), $given->texts('log'));
        $proxies = new Proxies((string) $given->text('forwarded-header'), $given->text('trusted-proxies') !== '');
        [$parser, $tally] = [new Parser(new Formats($given->text('format'), $proxies)), new Tally()];
        $timeline = new Timeline($files, $parser);
        $matcher = new Matcher(
            $rules->compiled,
            trustedProxies: $given->texts('trusted-proxies'),
            forwardedHeader: $proxies->header,
            ipv6Prefix: $given->count('ipv6-prefix'),
            exempt: $given->texts('exempt'),
            headers: 'none',
            name: '',
            maxWait: $given->seconds('max-wait', least: 0),
        );
        [$script, $size] = [(string) $given->text('script'), (string) $given->text('size')];
        $judge = new Judge($matcher, $script, $given->text('plan'), $size, $tally);

        try {
            foreach ($timeline->seconds(self::progress($screen, $files, $parser)) as $second => $requests) {
                $judge->judgeSecond($second, $requests);
            }
        } finally {
            $screen->endProgress();
        }
        if ($judge->requests === 0) {
            throw new \ValueError("Of $parser->lines lines, none is a request that can be read. Check the format.");
        }
        $report = new Report($parser, $timeline, $judge, $tally, $proxies);
        $report->show($screen, $rules, $given->has('plan'), $rows);

        return $judge->evictions() > 0 ? Status::No : Status::Ok;
    }

    /**
     * @param list<LogFile> $files
     * @return \Closure(): void reports about once a second
     */
    private static function progress(Screen $screen, array $files, Parser $parser): \Closure
    {
        $sizes = \array_column($files, 'size');
        $total = \in_array(null, $sizes, true) ? 0 : (int) \array_sum(\array_filter($sizes));
        $due = \microtime(true) + 1;

        return static function () use ($screen, $files, $parser, $total, &$due): void {
            if (\microtime(true) >= $due) {
                $due = \microtime(true) + 1;
                $read = (int) \array_sum(\array_column($files, 'bytesRead'));
                $share = $total === 0 ? '' : ', ' . \min(100, \intdiv(100 * $read, $total)) . '%';
                $screen->progress(\number_format($parser->lines) . " lines$share");
            }
        };
    }
}
