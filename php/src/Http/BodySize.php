<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ServerRequestInterface;

/** @internal */
final class BodySize
{
    /** @throws UnusableBody */
    public static function of(ServerRequestInterface $request): int
    {
        $body = $request->getBody();
        $size = $body->getSize() ?? 0;
        $declared = $request->getHeader('Content-Length')[0] ?? '';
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
            && !$request->hasHeader('Transfer-Encoding')
            && $request->getUploadedFiles() === []
            && $body->read(1) === '';

        return $isEmpty ? 0 : throw new UnusableBody('This request needs a valid Content-Length.', 411);
    }
}
