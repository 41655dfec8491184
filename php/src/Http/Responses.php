<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ResponseFactoryInterface;
use Psr\Http\Message\ResponseInterface;

/**
 * Makes responses with the app's PSR-17 factory, or with one that is installed.
 *
 * @internal
 */
final class Responses
{
    private const FACTORIES = [
        'Nyholm\Psr7\Factory\Psr17Factory',
        'GuzzleHttp\Psr7\HttpFactory',
        'Slim\Psr7\Factory\ResponseFactory',
        'Laminas\Diactoros\ResponseFactory',
        'HttpSoft\Message\ResponseFactory',
    ];

    public function __construct(private readonly ?ResponseFactoryInterface $factory)
    {
    }

    public function create(int $status, string $body): ResponseInterface
    {
        $response = ($this->factory ?? self::installedFactory())->createResponse($status);
        $response->getBody()->write($body);
        $response->getBody()->rewind();

        return $response;
    }

    private static function installedFactory(): ResponseFactoryInterface
    {
        foreach (self::FACTORIES as $class) {
            if (\is_a($class, ResponseFactoryInterface::class, true)) {
                // @mago-expect analysis:ambiguous-instantiation-target
                return new $class();
            }
        }

        throw new \LogicException('No PSR-17 factory was found. Pass responseFactory, or install nyholm/psr7.');
    }
}
