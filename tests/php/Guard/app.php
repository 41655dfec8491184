<?php

// An app that knows nothing of the guard. The query says what it does.

declare(strict_types=1);

http_response_code((int) ($_GET['status'] ?? 200));

switch ($_GET['do'] ?? '') {
    case 'nothing':
        break;
    case 'hold':
        touch(__DIR__ . '/held');
        for ($naps = 0; $naps < 3000 && !file_exists(__DIR__ . '/go'); $naps++) {
            usleep(10_000);
        }
        break;
    case 'throw':
        ini_set('display_errors', '1');
        register_shutdown_function(fn () => @trigger_error('a later error, which is not fatal'));
        throw new RuntimeException('as asked');
    case 'exhaust':
        ini_set('memory_limit', '4M');
        echo str_repeat('x', 8 << 20);
        break;
    case 'spin':
        set_time_limit(1);
        while (true) {
        }
        // The loop ends only with the script.
    case 'header':
        header('RateLimit-Limit: 7', replace: false);
        break;
    case 'echo':
        echo file_get_contents('php://input');
        break;
    case 'settings':
        ini_set('ratelimiter.rules', '');
        ini_restore('ratelimiter.dsn');
        var_dump(ini_get('ratelimiter.dsn'), ini_get_all('ratelimiter'), get_cfg_var('ratelimiter.dsn'));
        phpinfo(INFO_MODULES | INFO_CONFIGURATION);
        break;
    default:
        echo 'the app';
}
