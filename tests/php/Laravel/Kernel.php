<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Auth\Middleware\Authenticate;
use Illuminate\Foundation\Bootstrap\HandleExceptions;
use Illuminate\Foundation\Http\Kernel as HttpKernel;
use Illuminate\Routing\Middleware\ThrottleRequests;

/** Its guards take the user's id from a header: `header` from X-User, and `token` from X-Token. */
final class Kernel extends HttpKernel
{
    protected $middlewareAliases = ['auth' => Authenticate::class, 'throttle' => ThrottleRequests::class];

    public function bootstrap(): void
    {
        if ($this->app->hasBeenBootstrapped()) {
            return;
        }
        // PHPUnit keeps its own error handlers.
        $this->app->bootstrapWith(array_diff($this->bootstrappers, [HandleExceptions::class]));
        $this->app['config']->set('auth.guards.token', ['driver' => 'token-header']);
        $this->app['auth']->viaRequest('header', fn ($request) => User::withId($request->header('X-User')));
        $this->app['auth']->viaRequest('token-header', fn ($request) => User::withId($request->header('X-Token')));
    }
}
