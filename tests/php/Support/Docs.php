<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/**
 * The PHP examples of README.md and docs/. One is named by its page (`docs/api.md`), the heading above it, and
 * its place under that heading, from 0. DocsCoverageTest fails on an example that no test took.
 */
final class Docs
{
    private const ROOT = __DIR__ . '/../../..';

    /**
     * Runs an example in this process, with those variables set.
     *
     * @param array<string, string> $replace text to swap first, such as a DSN
     * @return array<string, mixed> its variables afterwards, with `output` and `return`
     */
    public static function run(
        string $page,
        string $heading,
        array $variables = [],
        array $replace = [],
        int $index = 0,
    ): array {
        $file = self::file($page, $heading, $replace, $index);
        ob_start();
        try {
            return (static function () {
                extract(func_get_arg(1));
                $return = require func_get_arg(0);

                return ['output' => ob_get_contents()] + get_defined_vars();
            })($file, $variables);
        } finally {
            ob_end_clean();
        }
    }

    /** Writes an example to a file, to be served or run. `vendor/autoload.php` works from it and one folder up. */
    public static function file(string $page, string $heading, array $replace = [], int $index = 0): string
    {
        $project = TempDir::create();
        mkdir("$project/vendor");
        mkdir("$project/public");
        symlink("$project/vendor", "$project/public/vendor");
        file_put_contents("$project/vendor/autoload.php", "<?php require_once '" . Script::AUTOLOAD . "';");
        file_put_contents("$project/public/index.php", '<?php ' . self::code($page, $heading, $replace, $index));

        return "$project/public/index.php";
    }

    /** An example's code, without an opening tag. */
    public static function code(string $page, string $heading, array $replace = [], int $index = 0): string
    {
        $name = self::name($page, $heading, $index);
        $code = self::examples($page)[$name] ?? throw new \OutOfBoundsException("There is no example $name");
        foreach ($replace as $text => $_) {
            if (!str_contains($code, (string) $text)) {
                throw new \OutOfBoundsException("$name does not contain $text");
            }
        }
        file_put_contents(self::log(), "$name\n", FILE_APPEND);

        return preg_replace('/^<\?php/', '', strtr($code, $replace));
    }

    /** @return list<string> the examples that no test has taken so far */
    public static function untested(): array
    {
        $names = [];
        foreach (glob(self::ROOT . '/{README.md,docs/*.md,docs/*/*.md}', GLOB_BRACE) as $path) {
            array_push($names, ...array_keys(self::examples(substr($path, strlen(self::ROOT) + 1))));
        }

        return array_values(array_diff($names, @file(self::log(), FILE_IGNORE_NEW_LINES) ?: []));
    }

    private static function examples(string $page): array
    {
        $headingOrFence = '/^#+ (?<heading>[^\n]+)|^ *```(?<language>\w*)\n(?<code>.*?)^ *```$/ms';
        preg_match_all($headingOrFence, file_get_contents(self::ROOT . "/$page"), $matches, PREG_SET_ORDER);
        $heading = '';
        $examples = $counts = [];
        foreach ($matches as $match) {
            if (!isset($match['code'])) {
                $heading = $match['heading'];
            } elseif ($match['language'] === 'php') {
                $counts[$heading] ??= 0;
                $examples[self::name($page, $heading, $counts[$heading]++)] = $match['code'];
            }
        }

        return $examples;
    }

    private static function name(string $page, string $heading, int $index): string
    {
        return "$page > $heading [$index]";
    }

    private static function log(): string
    {
        return TempDir::root() . '/examples-run';
    }
}
