<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use Illuminate\Foundation\Application;
use Illuminate\Http\Response;

final class LaravelRoute
{
    /** Every throttle asks who the user is. So does the route, or the auth guard's set-up would count as limiting. */
    public static function add(Application $app, array $middleware): void
    {
        $app['router']->get('/', static function () use ($app): Response {
            $app['request']->user();

            return new Response('', 200, ['Content-Length' => 0]);
        })->middleware($middleware);
    }
}
