<?php

declare(strict_types=1);

use RateLimiter\Tests\Symfony\Kernel;
use Symfony\Component\HttpFoundation\Request;

require __DIR__ . '/../../../php/dev/autoload.php';

(new Kernel(getenv('APP_PATH')))->handle(Request::createFromGlobals())->send();
