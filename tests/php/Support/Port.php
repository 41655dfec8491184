<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

final class Port
{
    /**
     * A loopback port on which nothing listens. It is below the range that the kernel gives to outgoing
     * connections, so a client cannot take it before its server starts.
     */
    public static function free(): int
    {
        static $given = [];
        do {
            $port = random_int(12_000, 32_000);
            $socket = isset($given[$port]) ? false : @stream_socket_server("tcp://127.0.0.1:$port");
        } while ($socket === false);
        fclose($socket);

        return $given[$port] = $port;
    }

    /** @param string $address `tcp://host:port` or `unix:///path` */
    public static function accepts(string $address): bool
    {
        return @stream_socket_client($address, timeout: 1) !== false;
    }
}
