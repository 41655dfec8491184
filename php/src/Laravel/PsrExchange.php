<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Closure;
use GuzzleHttp\Psr7\Response as PsrResponse;
use GuzzleHttp\Psr7\ServerRequest;
use GuzzleHttp\Psr7\UploadedFile as PsrUpload;
use GuzzleHttp\Psr7\Uri;
use Illuminate\Http\Request;
use Illuminate\Http\Response as LaravelResponse;
use Psr\Http\Message\MessageInterface;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\MiddlewareInterface;
use Psr\Http\Server\RequestHandlerInterface;
use RateLimiter\Decision;
use Symfony\Component\HttpFoundation\File\UploadedFile;
use Symfony\Component\HttpFoundation\Response;

/**
 * One request's way through the PSR-15 middleware. The middleware sees copies; the app keeps its own request and
 * response, and only added headers come back, so streams, files, uploads and cookies stay whole.
 *
 * @internal
 */
final class PsrExchange implements RequestHandlerInterface
{
    private ?Response $response = null;
    private ?ResponseInterface $copy = null;

    /** @param Closure(Request): Response $next */
    public function __construct(private readonly Request $request, private readonly Closure $next)
    {
    }

    public function through(MiddlewareInterface $middleware): Response
    {
        $request = $this->copyOfRequest();
        try {
            $result = $middleware->process($request, $this);
        } finally {
            // A PSR-7 stream closes its resource, which may be the request's own.
            $request->getBody()->detach();
        }
        if ($this->response === null) {
            return new LaravelResponse((string) $result->getBody(), $result->getStatusCode(), $result->getHeaders());
        }
        foreach ($result->getHeaders() as $name => $values) {
            if ($values !== $this->copy?->getHeader((string) $name)) {
                $this->response->headers->set((string) $name, $values);
            }
        }

        return $this->response;
    }

    public function handle(ServerRequestInterface $request): ResponseInterface
    {
        $this->request->attributes->set(Decision::class, $request->getAttribute(Decision::class));
        $this->response = $response = ($this->next)($this->request);

        // A streamed or file response has no content yet.
        $copy = new PsrResponse($response->getStatusCode(), [], (string) $response->getContent());

        return $this->copy = self::withHeaders($copy, $response->headers->allPreserveCaseWithoutCookies());
    }

    /** With the path that the router matches, the input that a controller reads, and the address that Laravel trusts. */
    private function copyOfRequest(): ServerRequestInterface
    {
        $request = $this->request;
        $uri = (new Uri())
            ->withScheme($request->getScheme())
            ->withHost($request->getHost())
            ->withPath($request->getPathInfo())
            ->withQuery((string) $request->server->get('QUERY_STRING'));
        $server = ['REMOTE_ADDR' => $request->ip(), 'SCRIPT_NAME' => ''] + $request->server->all();
        $copy = new ServerRequest($request->getMethod(), $uri, [], $request->getContent(true), '1.1', $server);
        foreach (array_keys($request->attributes->all()) as $name) {
            $copy = $copy->withAttribute((string) $name, $request->attributes->get((string) $name));
        }
        /** @var array<array-key, mixed> $input */
        $input = $request->input();
        $headers = $request->headers->all();
        if ($request->isFromTrustedProxy()) {
            // Laravel has read it, and the middleware would take a private client for an untrusted proxy.
            unset($headers['x-forwarded-for']);
        }

        return self::withHeaders($copy, $headers)
            ->withCookieParams($request->cookies->all())
            ->withQueryParams($request->query->all())
            ->withParsedBody($input)
            ->withUploadedFiles(self::copiesOfUploads($request->files->all()))
            ->withAttribute('user', $request->user());
    }

    /**
     * @param array<array-key, mixed> $uploads
     * @return array<array-key, mixed>
     */
    private static function copiesOfUploads(array $uploads): array
    {
        return array_filter(array_map(static fn (mixed $upload): array|PsrUpload|null => match (true) {
            is_array($upload) => self::copiesOfUploads($upload),
            $upload instanceof UploadedFile => new PsrUpload(
                $upload->getPathname(),
                $upload->isFile() ? (int) $upload->getSize() : 0,
                $upload->getError(),
                $upload->getClientOriginalName(),
                $upload->getClientMimeType(),
            ),
            default => null,
        }, $uploads));
    }

    /**
     * @template T of MessageInterface
     * @param T $message
     * @param array<array-key, mixed> $headers
     * @return T
     */
    private static function withHeaders(MessageInterface $message, array $headers): MessageInterface
    {
        /** @var list<?string> $values */
        foreach ($headers as $name => $values) {
            try {
                /** @var T $message */
                $message = $message->withHeader((string) $name, array_map(strval(...), $values));
            } catch (\InvalidArgumentException) {
                // Laravel serves headers that PSR-7 refuses, so the copy goes without them.
            }
        }

        return $message;
    }
}
