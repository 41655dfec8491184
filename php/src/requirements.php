<?php

/**
 * Composer checks the extension only where it installs, which is often not where the code runs. With the
 * extension missing or too old, the first use of this library says so. The rest of the application is left alone.
 */

declare(strict_types=1);

(static function (string $needed, string|false $found): void {
    if ($found !== false && version_compare($found, $needed, '>=')) {
        return;
    }

    spl_autoload_register(static function (string $class) use ($needed, $found): void {
        $isOurs = str_starts_with("$class\\", 'RateLimiter\\');
        if ($isOurs && (debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS, 2)[1]['function'] ?? '') !== 'class_exists') {
            throw new Error(sprintf(
                '%s needs the ratelimiter extension, version %s or later, and PHP %s (%s) has %s. See %s.',
                $class,
                $needed,
                PHP_VERSION,
                PHP_SAPI,
                $found === false ? 'not loaded it' : "version $found",
                dirname(__DIR__, 2) . '/docs/install.md',
            ));
        }
    }, prepend: true);
})('0.1.0', phpversion('ratelimiter'));
