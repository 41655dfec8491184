<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ServerRequestInterface;
use RateLimiter\Internal\Field;

/**
 * A request body's size and its form or JSON fields, whether or not a body parser has run.
 *
 * @internal
 */
final class Body
{
    /** A larger body is refused: if it were skipped, padding would be a way round the limit. */
    private const MAX_BYTES = 1 << 20;

    private ?string $text = null;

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
        $field = new Field($name);
        $parsed = self::members($this->request->getParsedBody());
        $type = $this->request->getHeaderLine('Content-Type');
        $values = self::find($parsed, $field);
        if ($parsed === [] && $this->request->getUploadedFiles() === []) {
            $values = $field->inBody(
                $type,
                $this->text(self::MAX_BYTES),
                \ini_parse_quantity((string) \ini_get('max_input_vars')),
                \ini_parse_quantity((string) \ini_get('max_input_nesting_level')),
                (string) \ini_get('arg_separator.input'),
            ) ?? throw new UnusableBody('The body of this request nests a field too deeply.', 400);
        } elseif (\stripos($type, 'application/x-www-form-urlencoded') === 0) {
            // PHP takes JSON that is sent as a form for a form, and some apps decode it all the same.
            $values = [...$values, ...$field->inJson($this->text(\PHP_INT_MAX))];
        }

        // Whichever was counted, the app might act on the other.
        return \count(\array_unique($values)) > 1
            ? throw new UnusableBody('The body of this request gives one field two values.', 400)
            : $values[0] ?? null;
    }

    /**
     * @param array<array-key, mixed> $parsed
     * @return list<string|int|float>
     */
    private static function find(array $parsed, Field $field): array
    {
        $member = static fn (mixed $at, string $key): mixed => self::members($at)[$key] ?? null;
        $values = \array_map(static fn (array $path): mixed => \array_reduce($path, $member, $parsed), $field->paths());
        $counts = static fn (mixed $value): bool => \is_string($value) || \is_int($value) || \is_float($value);

        /** @var list<string|int|float> */
        return \array_values(\array_filter($values, $counts));
    }

    /** @return array<array-key, mixed> */
    private static function members(mixed $value): array
    {
        return \is_object($value) ? \get_object_vars($value) : (\is_array($value) ? $value : []);
    }

    private function text(int $maxBytes): string
    {
        return $this->text ??= $this->read($maxBytes);
    }

    private function read(int $maxBytes): string
    {
        $body = $this->request->getBody();
        $size = \max($body->getSize() ?? 0, (int) $this->request->getHeaderLine('Content-Length'));
        self::checkSize($size, $maxBytes);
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
            self::checkSize(\strlen($text), $maxBytes);
        }
        if ($text !== '') {
            $this->request = $this->request->withBody($this->responses->create(200, $text)->getBody());
        }

        return $text;
    }

    private static function checkSize(int $bytes, int $maxBytes): void
    {
        if ($bytes > $maxBytes) {
            throw new UnusableBody('The body of this request may be at most 1 MiB.', 413);
        }
    }
}
