<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\TempDir;

final class PhpFile
{
    /** A file that returns the array, so that opcache holds it as it does an app's settings. */
    public static function of(array $values): string
    {
        return TempDir::file('values.php', '<?php return ' . var_export($values, true) . ';');
    }
}
