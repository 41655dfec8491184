<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use RateLimiter\Internal\FileVersion;
use RateLimiter\Internal\RuleSet;
use RateLimiter\Limit;

/**
 * Reads a rules file as it is now, whatever opcache and the realpath cache hold.
 *
 * @internal
 */
final class RulesFile
{
    /** @return array<array-key, mixed>|Limit|string|RuleSet */
    public static function read(string $path): array|Limit|string|RuleSet
    {
        [$version, $file] = FileVersion::look($path);

        return \str_ends_with(\strtolower($path), '.php')
            ? self::php($file, $version)
            : RuleSet::cached($version)
                ?? RuleSet::fromJson((string) \file_get_contents(self::readable($file)), $version);
    }

    /**
     * The file runs every time, since it may read the environment or make closures.
     *
     * @return array<array-key, mixed>|Limit|string
     */
    private static function php(string $file, ?int $version): array|Limit|string
    {
        $mayUseOpcache = $version !== null
            && (FileVersion::isInOpcache($file, $version) || self::refreshOpcache(self::readable($file), $version));

        // A byte-order mark would be output.
        \ob_start();
        // @mago-expect analysis:avoid-catching-error
        try {
            // Opcache leaves alone what comes through a stream wrapper.
            /** @var array<array-key, mixed>|object|scalar|null $rules */
            $rules = require $mayUseOpcache ? $file : 'php://filter/read=/resource=' . self::readable($file);
        } catch (\ParseError $error) {
            throw new \ValueError("line {$error->getLine()}: {$error->getMessage()}", previous: $error);
        } finally {
            \ob_end_clean();
        }

        return \is_array($rules) || \is_string($rules) || $rules instanceof Limit
            ? $rules
            : throw new \ValueError('the file must start with <?php and return the rules');
    }

    /** Once for each edit, not for each worker: what opcache drops stays as waste until it restarts. */
    private static function refreshOpcache(string $file, int $version): bool
    {
        $isRefreshed = \function_exists('opcache_invalidate')
            && \ini_get('opcache.restrict_api') === ''
            && \opcache_invalidate($file, true);
        if ($isRefreshed) {
            FileVersion::markInOpcache($file, $version);
        }

        return $isRefreshed;
    }

    private static function readable(string $file): string
    {
        return \is_file($file) && \is_readable($file) ? $file : throw new \ValueError('there is no such readable file');
    }
}
