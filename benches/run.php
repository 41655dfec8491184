<?php

/**
 * Usage: run.php [--rounds=N] [--list] [ROW...]
 * Measures the rows whose names contain one of the ROWs. With none it measures all, and rewrites the tables in docs/.
 */

declare(strict_types=1);

namespace RateLimiter\Bench;

require __DIR__ . '/autoload.php';

// Segments belong on tmpfs, where users have them. An exit removes them; a signal alone would not.
putenv('TMPDIR=/dev/shm');
pcntl_async_signals(true);
array_map(fn ($signal) => pcntl_signal($signal, fn () => exit(128 + $signal)), [SIGINT, SIGTERM, SIGHUP]);

$options = getopt('', ['rounds:', 'list'], $firstName);
$wanted = array_slice($argv, $firstName);
$rounds = (int) ($options['rounds'] ?? 15);
$cores = new Cores();
$catalogue = new Catalogue(new Contest($rounds), $cores);
$rows = array_filter(
    $catalogue->rows(),
    fn ($name) => !$wanted || array_filter($wanted, fn ($part) => str_contains($name, $part)),
    ARRAY_FILTER_USE_KEY,
);

// getopt passes over an option that it does not know.
$unknown = preg_grep('/^-(?!-(list|rounds=\d+)$)/', array_slice($argv, 1));
if (!$rows || $rounds < 1 || $unknown) {
    fwrite(STDERR, "Usage: run.php [--rounds=N] [--list] [ROW...], where a ROW is part of a name from --list\n");
    exit(2);
}
if (isset($options['list'])) {
    exit(implode("\n", array_keys($rows)) . "\n");
}

$machine = Report\Machine::describe($cores, $rounds);
$cores->pin(getmypid(), $cores->other);
echo Report\Terminal::heading();
$results = [];
foreach ($rows as $name => $row) {
    $results[$name] = new Result($row, $catalogue->measure($name));
    echo Report\Terminal::row($name, $results[$name]);
}
if (!$wanted) {
    (new Report\Pages($results, $machine))->write(dirname(__DIR__));
    $seconds = time() - $_SERVER['REQUEST_TIME'];
    echo "\nWrote " . implode(' and ', Report\Pages::FILES) . " after $seconds s.\n";
}
