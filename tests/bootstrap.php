<?php

declare(strict_types=1);

require_once __DIR__ . '/../php/dev/autoload.php';

error_reporting(E_ALL);

// Made now, so that tests in separate processes share it.
RateLimiter\Tests\Support\TempDir::root();
