<?php

declare(strict_types=1);

namespace RateLimiter\Console\Replay\Format;

/**
 * Chooses each log's format: the one that was given, or else the one that its first lines leave no doubt of.
 *
 * @internal
 */
final class Formats
{
    private const MAX_FILE_BYTES = 1 << 20;

    private readonly ?LogFormat $given;

    /** @param ?string $given a format's name, a directive, or the path of a file that holds one */
    public function __construct(?string $given, private readonly Proxies $proxies)
    {
        $this->given = match ($given === null ? null : \strtolower($given)) {
            null => null,
            'combined', 'common' => TextLines::combined($proxies),
            'alb' => TextLines::alb(),
            'caddy' => JsonLines::caddy($proxies),
            'traefik' => JsonLines::traefik($proxies),
            default => Template::compile(Directive::template(self::textOf((string) $given)), $proxies),
        };
    }

    /** @param string $sample a log's first lines */
    public function of(string $sample): ?LogFormat
    {
        return $this->given ?? $this->json($sample) ?? $this->text($sample);
    }

    /** Members have names, so one request is proof, among however many of the server's other messages. */
    private function json(string $sample): ?LogFormat
    {
        $proxies = $this->proxies;
        foreach ([JsonLines::caddy($proxies), JsonLines::traefik($proxies), ...JsonLines::nginx($proxies)] as $format) {
            if (\array_filter($format->columns($sample)['method']) !== []) {
                return $format;
            }
        }

        return null;
    }

    /** A few lines may fit by chance, so most must. */
    private function text(string $sample): ?LogFormat
    {
        $lines = \preg_grep('/\d/', \explode("\n", $sample)) ?: [];
        $half = \count($lines) / 2;
        $isHostFirst = \count(\preg_grep('~^' . TextLines::HOST . ' ~', $lines) ?: []) > $half;
        foreach ([TextLines::apparentlyCombined($this->proxies, $isHostFirst), TextLines::alb()] as $format) {
            $columns = $format->columns($sample);
            if (\count($columns['time']) > $half) {
                return $this->proxies->areTrusted && !self::areAddressLists($columns['forwarded']) ? null : $format;
            }
        }

        return null;
    }

    /**
     * The field after the user agent is the forwarded header only by custom.
     *
     * @param list<string> $fields
     */
    private static function areAddressLists(array $fields): bool
    {
        $fields = \array_diff($fields, ['', '-']);

        return 2 * \count(\preg_grep('~(?:^|, *)' . Field::ADDRESS . '$~', $fields) ?: []) >= \count($fields);
    }

    private static function textOf(string $given): string
    {
        $path = \str_starts_with($given, '/') ? $given : "./$given";

        return \is_file($path) ? (string) @\file_get_contents($path, length: self::MAX_FILE_BYTES) : $given;
    }
}
