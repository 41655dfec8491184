<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequestsWithRedis;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use RateLimiter\Laravel\RateLimited;

/** Every way to use the limiter, with the app booted anew for each step, as FPM does. */
final class Visit
{
    public const ANSWERS = [
        'login' => [1, 2, 'locked'],
        'login after clear' => [1, 2, 'locked'],
        'inline' => [200, 200, 429],
        'two keys' => [200, 200, 429],
        'with Redis' => [200, 200, 429],
        'attempt' => ['sent', 'sent', false],
        'job' => ['ran', 'ran', false],
    ];

    public static function everything(string $path): array
    {
        $thrice = fn ($step) => array_map(function () use ($path, $step) {
            App::boot($path);
            RateLimiter::for('two', fn () => [Limit::perHour(2)->by('a'), Limit::perHour(9)->by('b')]);
            RateLimiter::for('one', fn () => Limit::perHour(2));

            return $step();
        }, range(1, 3));
        $login = fn () => RateLimiter::tooManyAttempts('login', 2) ? 'locked' : RateLimiter::hit('login');
        $answers = ['login' => $thrice($login)];
        RateLimiter::clear('login');

        return $answers + array_map($thrice, [
            'login after clear' => $login,
            'inline' => fn () => self::status('throttle:2,60'),
            'two keys' => fn () => self::status('throttle:two'),
            'with Redis' => fn () => self::status(ThrottleRequestsWithRedis::class . ':2,60,redis'),
            'attempt' => fn () => RateLimiter::attempt('mail', 2, fn () => 'sent'),
            'job' => fn () => (new RateLimited('one'))->dontRelease()->handle(new ReportJob(), fn () => 'ran'),
        ]);
    }

    private static function status(string $middleware): int
    {
        Route::get('/', fn () => 'ok')->middleware($middleware);
        $request = Request::create('/', server: ['HTTP_ACCEPT' => 'application/json']);

        return app(Kernel::class)->handle($request)->getStatusCode();
    }
}
