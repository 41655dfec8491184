<?php

// The front controller of the Laravel under FPM row.

declare(strict_types=1);

use Illuminate\Contracts\Http\Kernel;
use Illuminate\Foundation\Application;
use Illuminate\Http\Request;
use RateLimiter\Bench\LaravelRoute;
use RateLimiter\Tests\Laravel\App;

require __DIR__ . '/../../php/dev/autoload.php';

// Debian's autoloader brings Laravel's helper functions. The map then spares each class its long search.
class_exists(Application::class);
$settings = require $_SERVER['HTTP_X_SETTING'];
require $settings['classes'];

$_SERVER['REMOTE_ADDR'] = $_SERVER['HTTP_X_CLIENT'];
$app = App::boot($settings['path']);
LaravelRoute::add($app, $settings['middleware']);
$app->make(Kernel::class)->handle(Request::capture())->sendHeaders();
