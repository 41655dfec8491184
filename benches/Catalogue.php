<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\TempDir;

/** Lists the rows, and measures each in a PHP process of its own, so that none inherits another's caches. */
final class Catalogue
{
    private const SUITES = [
        Suite\SharedMemory::class,
        Suite\Redis::class,
        Suite\Outage::class,
        Suite\Middleware::class,
        Suite\Laravel::class,
        Suite\Guard::class,
        Suite\Symfony::class,
        Suite\Processes::class,
        Suite\Replay::class,
    ];
    private const INI = [
        'apc.enable_cli' => '1',
        'apc.entries_hint' => '8192',
        'opcache.enable_cli' => '1',
        'opcache.file_update_protection' => '0',
        'memory_limit' => '-1',
        'zend.assertions' => '-1',
    ];

    public function __construct(private readonly Contest $contest, private readonly Cores $cores)
    {
    }

    /** @return array<string, Row> by name */
    public function rows(): array
    {
        $rowsOf = fn ($suite) => iterator_to_array((new $suite($this->contest, $this->cores))->rows());

        return array_merge(...array_map($rowsOf, self::SUITES));
    }

    /** @return list<Series> */
    public function measure(string $name): array
    {
        // With a root of its own, the child removes its files when it ends.
        $wrapper = ['env', '-u', 'RATELIMITER_TEST_DIR', 'TMPDIR=' . TempDir::root()];
        $code = 'require $autoload; return unserialize($catalogue)->measureHere($name);';
        $variables = ['autoload' => __DIR__ . '/autoload.php', 'catalogue' => serialize($this), 'name' => $name];
        $hour = intdiv(time(), Algorithm::PERIOD);
        try {
            return (new Script($code, $variables, self::INI, $wrapper))->result(600);
        } catch (\RuntimeException $error) {
            // Answers are checked as if no window ends during a row, and windows end on the hour.
            return intdiv(time(), Algorithm::PERIOD) === $hour ? throw $error : $this->measure($name);
        }
    }

    public function measureHere(string $name): array
    {
        $this->cores->pin(getmypid(), $this->cores->home);

        return ($this->rows()[$name]->measure)();
    }
}
