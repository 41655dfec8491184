<?php

/**
 * Usage: run.php [--rounds=N] [--list] [ROW...]
 * Measures the rows whose names contain one of the ROWs. With none it measures all, and rewrites the page in docs/.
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
$names = array_filter(
    $catalogue->names(),
    fn ($name) => !$wanted || array_filter($wanted, fn ($part) => str_contains($name, $part)),
);

// getopt passes over an option that it does not know.
$unknown = preg_grep('/^-(?!-(list|rounds=\d+)$)/', array_slice($argv, 1));
if (!$names || $rounds < 1 || $unknown) {
    fwrite(STDERR, "Usage: run.php [--rounds=N] [--list] [ROW...], where a ROW is part of a name from --list\n");
    exit(2);
}
if (isset($options['list'])) {
    exit(implode("\n", $names) . "\n");
}

$machine = Report\Machine::describe($cores, $rounds);
$cores->pin(getmypid(), $cores->other);
echo Report\Terminal::heading();
$results = [];
foreach ($names as $name) {
    $results[$name] = $catalogue->measure($name);
    echo Report\Terminal::row($name, $results[$name]);
}
if (!$wanted) {
    (new Report\Page(dirname(__DIR__) . '/docs'))->write($results, $machine);
    $seconds = time() - $_SERVER['REQUEST_TIME'];
    echo "\nWrote docs/performance.md and docs/performance.svg after $seconds s.\n";
}
