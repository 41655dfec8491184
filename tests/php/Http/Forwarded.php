<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Nyholm\Psr7\ServerRequest;

final class Forwarded
{
    /** With its headers among the server's variables too, as a web server gives them. */
    public static function request(string $peer, array $headers): ServerRequest
    {
        $server = ['REMOTE_ADDR' => $peer];
        foreach ($headers as $name => $value) {
            $server['HTTP_' . strtoupper(strtr($name, '-', '_'))] = $value;
        }

        return new ServerRequest('GET', '/', $headers, null, '1.1', $server);
    }
}
