<?php

// What `make demo` serves: one page behind the middleware, on the store that RATELIMITER_DSN names.

declare(strict_types=1);

use Nyholm\Psr7\Response;
use Nyholm\Psr7\ServerRequest;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\RequestHandlerInterface;
use RateLimiter\Decision;
use RateLimiter\Http\RateLimitMiddleware;

require __DIR__ . '/../../dev/autoload.php';

$middleware = new RateLimitMiddleware(new RateLimiter((string) getenv('RATELIMITER_DSN')), [
    '/health' => null,
    'default' => '5/minute',
]);

$app = new class implements RequestHandlerInterface {
    public function handle(ServerRequestInterface $request): ResponseInterface
    {
        $left = $request->getAttribute(Decision::class)?->remaining ?? 'unlimited';

        return new Response(200, ['Content-Type' => 'text/plain'], "Hello. Requests left: $left\n");
    }
};

$uri = (new Nyholm\Psr7\Uri())->withPath(explode('?', $_SERVER['REQUEST_URI'])[0]);
$response = $middleware->process(new ServerRequest($_SERVER['REQUEST_METHOD'], $uri, serverParams: $_SERVER), $app);

http_response_code($response->getStatusCode());
foreach (array_keys($response->getHeaders()) as $name) {
    header("$name: {$response->getHeaderLine($name)}");
}
echo $response->getBody();
