<?php

// The entry point of a Script.

declare(strict_types=1);

require __DIR__ . '/../../../php/dev/autoload.php';

error_reporting(E_ALL);
set_error_handler(static function (int $level, string $message, string $file, int $line): bool {
    return error_reporting() & $level & ~E_DEPRECATED && throw new ErrorException($message, 0, $level, $file, $line);
});

extract(unserialize(file_get_contents("$argv[1]/variables")));
file_put_contents("$argv[1]/result", serialize(require "$argv[1]/code.php"));
