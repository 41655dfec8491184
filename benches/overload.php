<?php

/**
 * Usage: overload.php [RUN...]
 * Makes the runs whose names contain one of the RUNs. With none it makes all, and rewrites docs/overload.md's figures.
 */

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

require __DIR__ . '/autoload.php';

// An exit stops the servers and removes their files; a signal alone would not.
putenv('TMPDIR=/dev/shm');
pcntl_async_signals(true);
array_map(fn ($signal) => pcntl_signal($signal, fn () => exit(128 + $signal)), [SIGINT, SIGTERM, SIGHUP]);

$wanted = array_slice($argv, 1);
$runs = array_filter(
    Run::all(),
    fn ($run) => !$wanted || array_filter($wanted, fn ($part) => str_contains($run->name(), $part)),
);
if (!$runs) {
    fwrite(STDERR, "Usage: overload.php [RUN...], where a RUN is part of one of these:\n");
    fwrite(STDERR, implode('', array_map(fn ($run) => "  {$run->name()}\n", Run::all())));
    exit(2);
}

$page = new Page();
foreach ($runs as $run) {
    $page->add($outcome = $run->measure());
    printf("%-42s %s\n", $run->name(), implode('  ', Page::figures($outcome)));
}
if (!$wanted) {
    $page->write(dirname(__DIR__) . '/docs');
    echo 'Wrote docs/overload.md and docs/overload.svg after ' . (time() - $_SERVER['REQUEST_TIME']) . " s.\n";
}
