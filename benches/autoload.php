<?php

declare(strict_types=1);

require_once __DIR__ . '/../php/dev/autoload.php';

spl_autoload_register(static function (string $class): void {
    $prefix = 'RateLimiter\\Bench\\';
    if (str_starts_with($class, $prefix)) {
        require __DIR__ . '/' . strtr(substr($class, strlen($prefix)), '\\', '/') . '.php';
    }
}, prepend: true);
