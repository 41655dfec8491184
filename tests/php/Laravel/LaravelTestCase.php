<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Container\Container;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Console\AboutCommand;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\Carbon;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\FakeClock;
use Symfony\Component\HttpFoundation\Response;

abstract class LaravelTestCase extends TestCase
{
    protected Application $app;

    protected function tearDown(): void
    {
        Carbon::setTestNow();
        ThrottleRequests::shouldHashKeys();
        AboutCommand::flushState();
        Facade::clearResolvedInstances();
        Facade::setFacadeApplication(null);
        Container::setInstance();
    }

    protected function boot(array $config = [], bool $installed = true): void
    {
        $this->app = App::boot(App::create($config, $installed));
    }

    /** An app under test, with time stopped: ours counts in memory, and Laravel's in its array cache. */
    protected function bootFrozen(array $config = [], bool $installed = true): void
    {
        Carbon::setTestNow(Carbon::createFromTimestamp(FakeClock::START + 17));
        $this->boot($config + ['app' => ['env' => 'testing']], $installed);
    }

    protected function travel(int $seconds): void
    {
        Carbon::setTestNow(Carbon::now()->addSeconds($seconds));
    }

    /** A route that answers with the status in the query, or 200. */
    protected function route(string $path, string ...$middleware): void
    {
        Route::any($path, fn (Request $request) => response('ok', $request->integer('status', 200)))
            ->middleware($middleware);
    }

    protected function send(string|Request $request, array $server = []): Response
    {
        $request = is_string($request) ? Request::create($request, server: $server) : $request;
        $request->headers->set('Accept', 'application/json');
        $this->app['auth']->forgetGuards();
        $kernel = $this->app->make(Kernel::class);
        $response = $kernel->handle($request);
        $kernel->terminate($request, $response);
        if ($response->getStatusCode() === 500 && isset($response->exception)) {
            throw $response->exception;
        }

        return $response;
    }

    /** @return list<int> */
    protected function statuses(int $times, string $uri, array $server = []): array
    {
        return array_map(fn () => $this->send($uri, $server)->getStatusCode(), range(1, $times));
    }

    /** Such as `429 limit=2 remaining=0 retry=60 reset=1798761677`. */
    protected static function summary(Response $response): string
    {
        $summary = (string) $response->getStatusCode();
        $names = [
            'limit' => 'X-RateLimit-Limit',
            'remaining' => 'X-RateLimit-Remaining',
            'retry' => 'Retry-After',
            'reset' => 'X-RateLimit-Reset',
        ];
        foreach ($names as $short => $name) {
            $summary .= $response->headers->has($name) ? " $short={$response->headers->get($name)}" : '';
        }

        return $summary;
    }
}
