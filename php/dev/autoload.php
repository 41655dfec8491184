<?php

/**
 * Loads classes for the tests, the benchmark and the demo. Without Composer, libraries come from the
 * Debian-style folder at the end of the include path, which scripts/php sets.
 */

declare(strict_types=1);

(static function (string $root): void {
    if (is_file("$root/vendor/autoload.php")) {
        require_once "$root/vendor/autoload.php";

        return;
    }

    $folders = [
        'RateLimiter/Tests/' => "$root/tests/php/",
        'RateLimiter/' => "$root/php/src/",
        // Debian has no package of the PSR-15 interfaces.
        'Psr/Http/Server/' => __DIR__ . '/Psr/Http/Server/',
    ];
    $libraries = array_slice(explode(PATH_SEPARATOR, get_include_path()), -1)[0];

    spl_autoload_register(static function (string $class) use ($folders, $libraries): void {
        $path = strtr($class, '\\', '/');
        foreach ($folders as $prefix => $folder) {
            if (str_starts_with($path, $prefix)) {
                $file = $folder . substr($path, strlen($prefix)) . '.php';
                if (is_file($file)) {
                    require $file;
                }

                return;
            }
        }

        // Each library has an autoloader of its own, somewhere along its namespace. PHP asks those next.
        static $seen = [];
        $folder = $libraries;
        foreach (explode('/', $path) as $part) {
            $folder .= "/$part";
            if (!isset($seen[$folder]) && is_dir($folder)) {
                $seen[$folder] = true;
                foreach (glob("$folder/*[aA]utoload.php") as $autoloader) {
                    require_once $autoloader;
                }
            }
        }
    });
})(dirname(__DIR__, 2));
