<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Rules;

/**
 * A client as someone types it, or as they paste it from `top` or a log.
 *
 * @internal
 */
final class ClientName
{
    /** As `Rules::limitsFor` takes it. */
    public readonly string $text;
    public readonly int $ipv6Prefix;

    /** @var array<string, string> for a pasted hash, from what it becomes in a key back to itself */
    private readonly array $pasted;

    public function __construct(string $typed, int $ipv6Prefix)
    {
        $typed = \trim($typed);
        $parts = [];
        if (\preg_match('~^(?:ip:|from:)?([\da-f.]*:[\da-f:.]*)/(\d+)$~iD', $typed, $parts) === 1) {
            [$typed, $ipv6Prefix] = ["ip:{$parts[1]}", (int) $parts[2]];
        }
        $this->text = \str_starts_with($typed, 'user:')
            ? \rawurldecode($typed)
            : (string) \preg_replace('/^from:/', 'ip:', $typed);
        $this->ipv6Prefix = $ipv6Prefix;

        $key = (string) \array_key_first((new Rules())->limitsFor('GET', '/', $this->text));
        $stored = Rules::splitKey($key)['client'] ?? '';
        $isBareId = \str_starts_with($stored, 'user:') && !\str_starts_with($typed, 'user:');
        if ($isBareId && \preg_match('~[:|/]|^\d+\.[\d.]*$~D', $typed) === 1) {
            throw new \ValueError('The client is not an address. If it is a user\'s id, write it as user:ID');
        }
        $isHash = \preg_match('/^(key|user):#[\da-f]{32}$/D', $typed) === 1;
        $this->pasted = $isHash ? [$stored => $typed] : [];
    }

    /** The key that is meant by one made from `$text`. */
    public function storedKey(string $key): string
    {
        return \strtr($key, $this->pasted);
    }
}
