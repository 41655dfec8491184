<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Foundation\Application;
use Illuminate\Foundation\Testing\TestCase;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\Facades\Route;
use PHPUnit\Framework\Attributes\TestWith;
use RateLimiter\Tests\Support\TempDir;

/** Tests as an app writes them, where .env names a shared store. */
final class AppsOwnTest extends TestCase
{
    public function createApplication(): Application
    {
        static $path;
        $path ??= App::create([
            'app' => ['env' => 'testing'],
            'ratelimiter' => ['dsn' => 'shm://' . TempDir::create() . '/limits'],
        ]);
        $app = App::boot($path);
        Route::get('/page', fn () => 'ok')->middleware('throttle:1,60');

        return $app;
    }

    protected function tearDown(): void
    {
        parent::tearDown();
        Facade::clearResolvedInstances();
        Facade::setFacadeApplication(null);
    }

    #[TestWith(['first'])]
    #[TestWith(['second'])]
    public function testEachTestStartsWithEmptyCounters(string $run): void
    {
        $this->getJson('/page')->assertOk();
        $this->getJson('/page')->assertTooManyRequests();
    }

    public function testTravel(): void
    {
        $this->freezeTime();
        $this->getJson('/page')->assertOk();
        $this->travel(59)->minutes();
        $this->getJson('/page')->assertTooManyRequests()->assertHeader('Retry-After', 60);
        $this->travel(1)->minutes();
        $this->getJson('/page')->assertOk();
    }

    public function testWithoutMiddleware(): void
    {
        $this->withoutMiddleware(ThrottleRequests::class);

        $this->getJson('/page')->assertOk();
        $this->getJson('/page')->assertOk();
    }
}
