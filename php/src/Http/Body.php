<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ServerRequestInterface;

/**
 * A request body's size and its form or JSON fields, whether or not a body parser has run.
 *
 * @internal
 */
final class Body
{
    /** A larger body is refused: if it were skipped, padding would be a way round the limit. */
    private const MAX_BYTES = 1 << 20;

    /** @var ?list<array<array-key, mixed>> */
    private ?array $decoded = null;

    /** @param ServerRequestInterface $request to hand on afterwards, with a body that can still be read */
    public function __construct(public ServerRequestInterface $request, private readonly Responses $responses)
    {
    }

    /** @throws UnusableBody */
    public function size(): int
    {
        $body = $this->request->getBody();
        $size = $body->getSize() ?? 0;
        $declared = $this->request->getHeader('Content-Length')[0] ?? '';
        if (\preg_match('/^\d+$/D', $declared) === 1) {
            return \max($size, \strlen(\ltrim($declared, '0')) > 18 ? \PHP_INT_MAX : (int) $declared);
        }
        if ($size > 0) {
            return $size;
        }

        // php://input has no size, so look for a first byte. PHP leaves it empty for a multipart form.
        if ($body->isSeekable()) {
            $body->rewind();
        }
        $isEmpty = $declared === ''
            && !$this->request->hasHeader('Transfer-Encoding')
            && $this->request->getUploadedFiles() === []
            && $body->read(1) === '';

        return $isEmpty ? 0 : throw new UnusableBody('This request needs a valid Content-Length.', 411);
    }

    /**
     * @param string $name such as `email`, or `login.email` or `login[email]` for a nested field
     * @throws UnusableBody
     */
    public function field(string $name): string|int|float|null
    {
        $parsed = self::members($this->request->getParsedBody());
        $values = self::find($parsed, $name);
        // PHP takes JSON that is sent as a form for a form, and some apps decode it all the same.
        $mayBeJson = $values === [] || \str_starts_with(\ltrim((string) \array_key_first($parsed)), '{');
        if ($parsed === [] || ($mayBeJson && $this->isOfType('urlencoded'))) {
            foreach ($this->decoded ??= $this->decode() as $fields) {
                $values = [...$values, ...self::find($fields, $name)];
            }
        }

        // Whichever was counted, the app might act on the other.
        return \count(\array_unique($values)) > 1
            ? throw new UnusableBody('The body of this request gives one field two values.', 400)
            : $values[0] ?? null;
    }

    /**
     * The field of that very name, and the nested one that the name may lead to.
     *
     * @param array<array-key, mixed> $fields
     * @return list<string|int|float>
     */
    private static function find(array $fields, string $name): array
    {
        /** @var mixed $nested */
        $nested = \array_reduce(
            \explode('.', \strtr($name, ['[' => '.', ']' => ''])),
            static fn (mixed $at, string $key): mixed => self::members($at)[$key] ?? null,
            $fields,
        );
        $counts = static fn (mixed $value): bool => \is_string($value) || \is_int($value) || \is_float($value);

        /** @var list<string|int|float> */
        return \array_values(\array_filter([$fields[$name] ?? null, $nested], $counts));
    }

    /** @return array<array-key, mixed> */
    private static function members(mixed $value): array
    {
        return \is_object($value) ? \get_object_vars($value) : (\is_array($value) ? $value : []);
    }

    /** @return list<array<array-key, mixed>> the body as a form, and as JSON */
    private function decode(): array
    {
        if ($this->isOfType('multipart/')) {
            return [];
        }
        $text = $this->read();
        /** @var mixed $json */
        $json = \json_decode($text, true, flags: \JSON_BIGINT_AS_STRING);
        $form = [];
        if (!\is_array($json) || $this->isOfType('urlencoded')) {
            // Past max_input_vars it warns and drops the rest, as it does for the app.
            @\parse_str($text, $form);
        }

        return [$form, \is_array($json) ? $json : []];
    }

    private function isOfType(string $part): bool
    {
        $mediaType = \explode(';', $this->request->getHeaderLine('Content-Type'), 2)[0];

        return \stripos($mediaType, $part) !== false;
    }

    private function read(): string
    {
        $body = $this->request->getBody();
        $size = \max($body->getSize() ?? 0, (int) $this->request->getHeaderLine('Content-Length'));
        self::checkSize($size);
        // A cast where it is safe: reading Slim's stream a second time in chunks doubles its cached content.
        if ($size > 0 && $body->isSeekable()) {
            $position = $body->tell();
            $text = (string) $body;
            $body->seek($position);

            return $text;
        }

        if ($body->isSeekable()) {
            $body->rewind();
        }
        $text = '';
        while (!$body->eof() && ($chunk = $body->read(1 << 16)) !== '') {
            $text .= $chunk;
            self::checkSize(\strlen($text));
        }
        if ($text !== '') {
            $this->request = $this->request->withBody($this->responses->create(200, $text)->getBody());
        }

        return $text;
    }

    private static function checkSize(int $bytes): void
    {
        if ($bytes > self::MAX_BYTES) {
            throw new UnusableBody('The body of this request may be at most 1 MiB.', 413);
        }
    }
}
