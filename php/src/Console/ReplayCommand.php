<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Console\Replay\Judge;
use RateLimiter\Console\Replay\LogFile;
use RateLimiter\Console\Replay\LogFormat;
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
        'rows' => ['How many clients to show for each rule', '10'],
        'plan' => ['The plan that everyone has', null],
        'trusted-proxies' => ['The middleware\'s trustedProxies; the field after the user agent is the header', ''],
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
        $this->addArgument('log', $many, 'Logs in common or combined format, plain or gzipped; - is standard input');
        foreach (self::OPTIONS as $name => [$description, $default]) {
            $this->addOption($name, null, InputOption::VALUE_REQUIRED, $description, $default);
        }
    }

    protected function answer(Arguments $given, Screen $screen): Status
    {
        $rules = Rules::fromFile($given->text('rules') ?? throw new \ValueError('Name the rules file with --rules'));
        $rows = $given->count('rows');
        $files = \array_map(static fn (string $name): LogFile => new LogFile($name), $given->texts('log'));
        [$format, $tally] = [new LogFormat(), new Tally()];
        $timeline = new Timeline($files, $format);
        $matcher = new Matcher(
            $rules->compiled,
            trustedProxies: $given->texts('trusted-proxies'),
            forwardedHeader: 'X-Forwarded-For',
            ipv6Prefix: $given->count('ipv6-prefix'),
            exempt: $given->texts('exempt'),
            headers: 'none',
            name: '',
            maxWait: $given->seconds('max-wait', least: 0),
        );
        [$script, $size] = [(string) $given->text('script'), (string) $given->text('size')];
        $judge = new Judge($matcher, $script, $given->text('plan'), $size, $tally);

        try {
            foreach ($timeline->seconds(self::progress($screen, $files, $format)) as $second => $requests) {
                $judge->judgeSecond($second, $requests);
            }
        } finally {
            $screen->endProgress();
        }
        if ($judge->requests === 0) {
            throw new \ValueError("Of $format->lines lines, none is a request in the common or the combined format");
        }
        (new Report($format, $timeline, $judge, $tally))->show($screen, $rules, $given->has('plan'), $rows);

        return $judge->evictions() > 0 ? Status::No : Status::Ok;
    }

    /**
     * @param list<LogFile> $files
     * @return \Closure(): void reports about once a second
     */
    private static function progress(Screen $screen, array $files, LogFormat $format): \Closure
    {
        $sizes = \array_column($files, 'size');
        $total = \in_array(null, $sizes, true) ? 0 : (int) \array_sum(\array_filter($sizes));
        $due = \microtime(true) + 1;

        return static function () use ($screen, $files, $format, $total, &$due): void {
            if (\microtime(true) >= $due) {
                $due = \microtime(true) + 1;
                $read = (int) \array_sum(\array_column($files, 'bytesRead'));
                $share = $total === 0 ? '' : ', ' . \min(100, \intdiv(100 * $read, $total)) . '%';
                $screen->progress(\number_format($format->lines) . " lines$share");
            }
        };
    }
}
