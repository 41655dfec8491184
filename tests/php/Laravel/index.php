<?php

declare(strict_types=1);

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Contracts\Http\Kernel;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Route;
use RateLimiter\Laravel\Throttle;
use RateLimiter\Tests\Laravel\App;

require __DIR__ . '/../../../php/dev/autoload.php';

$app = App::boot(getenv('APP_PATH'));
$limit = (int) getenv('APP_LIMIT');

RateLimiter::for('api', fn (Request $request) => Limit::perHour($limit)->by($request->ip()));
RateLimiter::for('queue', fn () => Throttle::to('1/second queue 5'));
Route::get('/queue', fn () => 'ok')->middleware('throttle:queue');
Route::get('/open', fn () => 'ok');
Route::get('/inline', fn () => 'ok')->middleware("throttle:$limit,60");
Route::get('/named', fn () => 'ok')->middleware('throttle:api');

$kernel = $app->make(Kernel::class);
$response = $kernel->handle($request = Request::capture())->send();
$kernel->terminate($request, $response);
