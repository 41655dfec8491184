<?php

/**
 * Usage: run.php [--rounds=N] [ROW...]
 * Measures the rows whose names contain one of the ROWs, or all of them.
 */

declare(strict_types=1);

namespace RateLimiter\Bench;

require __DIR__ . '/autoload.php';

if (!ini_get('apc.enable_cli') || !ini_get('opcache.enable_cli')) {
    $settings = ['apc.enable_cli=1', 'apc.shm_size=512M', 'opcache.enable_cli=1', 'memory_limit=-1',
        'opcache.file_update_protection=0'];
    pcntl_exec(PHP_BINARY, [...array_map(fn ($setting) => "-d$setting", $settings), ...$argv]);
}

$options = getopt('', ['rounds:'], $firstName);
$wanted = array_slice($argv, $firstName);
$contest = new Contest((int) ($options['rounds'] ?? 15));
$cores = new Cores();

echo Report\Terminal::heading();
foreach ([Suite\SharedMemory::class, Suite\Redis::class] as $suite) {
    foreach ((new $suite($contest, $cores))->rows() as $name => $measure) {
        if (!$wanted || array_filter($wanted, fn ($part) => str_contains($name, $part))) {
            echo Report\Terminal::row($name, $measure());
        }
    }
}
