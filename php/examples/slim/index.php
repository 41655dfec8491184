<?php

// A Slim 4 app. After `composer install` and `make`, serve it from the repository's root:
//   RATELIMITER_DSN=shm://slim scripts/php -S 127.0.0.1:8080 -t php/examples/slim

declare(strict_types=1);

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use RateLimiter\Http\RateLimitMiddleware;
use RateLimiter\Rules;
use Slim\Factory\AppFactory;
use Slim\Routing\RouteCollectorProxy;

require_once __DIR__ . '/../../dev/autoload.php';

$limiter = new RateLimiter((string) getenv('RATELIMITER_DSN'));
$ok = function (ServerRequestInterface $request, ResponseInterface $response): ResponseInterface {
    $response->getBody()->write("OK\n");

    return $response;
};

$app = AppFactory::create();
$app->get('/', $ok);
$app->get('/health', $ok);
$app->post('/login', function (ServerRequestInterface $request, ResponseInterface $response): ResponseInterface {
    return $response->withStatus(($request->getParsedBody()['password'] ?? '') === 'example' ? 200 : 401);
});
$app->get('/report', $ok)->add(new RateLimitMiddleware($limiter, '2/minute', name: 'report'));
$app->group('/api', function (RouteCollectorProxy $api) use ($ok): void {
    $api->get('/users', $ok);
    $api->get('/orders', $ok);
})->add(new RateLimitMiddleware($limiter, '3/minute', name: 'api'));

$app->addBodyParsingMiddleware();
$app->addErrorMiddleware(false, false, false);
$app->add(new RateLimitMiddleware($limiter, Rules::fromFile(__DIR__ . '/limits.json')));
$app->run();
