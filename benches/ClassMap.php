<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\TempDir;

/** Stands in for Composer's optimized autoloader in the front controllers. */
final class ClassMap
{
    /** A file that, once required, autoloads each class that this process has loaded. */
    public static function file(): string
    {
        $classes = [...get_declared_classes(), ...get_declared_interfaces(), ...get_declared_traits()];
        $files = array_map(fn ($class) => (new \ReflectionClass($class))->getFileName(), $classes);
        $map = var_export(array_filter(array_combine($classes, $files)), true);

        return TempDir::file('classes.php', <<<PHP
            <?php spl_autoload_register(static function (string \$class): void {
                if (\$file = {$map}[\$class] ?? null) {
                    require \$file;
                }
            }, prepend: true);
            PHP);
    }
}
