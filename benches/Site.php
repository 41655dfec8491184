<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\Nginx;

/** nginx and FPM before a front controller, and a client with a few open connections. */
final class Site
{
    private const WORKERS = 4;

    private readonly Nginx $nginx;
    private readonly array $connections;

    public function __construct(string $frontController, array $ini = [])
    {
        $pool = new FpmPool(workers: self::WORKERS, ini: $ini + [
            'opcache.enable' => '1',
            'opcache.validate_timestamps' => '0',
            'opcache.file_update_protection' => '0',
            // By default `pconnect` spends a round trip on an ECHO.
            'redis.pconnect.echo_check_liveness' => '0',
        ]);
        $this->nginx = new Nginx($frontController, [$pool], 'access_log off; keepalive_requests 100000000;');
        $connect = fn () => stream_socket_client("tcp://127.0.0.1:{$this->nginx->port}");
        $this->connections = array_map($connect, range(1, self::WORKERS));
    }

    /** @param array<int, int> $expected how often each status must come back, lowest first */
    public function time(Served $side, array $clients, array $expected): Sample
    {
        $meter = new Meter($side->server);
        $statuses = $this->send($side, $clients);
        $sample = $meter->stop(count($clients));
        WrongAnswer::unless($expected, $statuses, "$side->name, for the statuses,");

        return $sample;
    }

    /**
     * Sends one request for each client, as many at a time as there are workers.
     *
     * @return array<int, int> how often each status came back
     */
    public function send(Served $side, array $clients): array
    {
        $head = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: application/json\r\n"
            . "X-Side: $side->id\r\nX-Setting: $side->setting\r\nX-Client: ";
        $statuses = [];
        foreach (array_chunk($clients, self::WORKERS) as $batch) {
            foreach ($batch as $number => $client) {
                fwrite($this->connections[$number], "$head$client\r\n\r\n");
            }
            foreach ($batch as $number => $_) {
                $status = self::receive($this->connections[$number]);
                if ($status !== 200 && $status !== 429) {
                    throw new \RuntimeException("$side->name answered $status\n" . $this->nginx->pools[0]->log());
                }
                $statuses[$status] = ($statuses[$status] ?? 0) + 1;
            }
        }
        ksort($statuses);

        return $statuses;
    }

    /** Reads a response whose body is empty or in chunks, and gives its status. */
    private static function receive($connection): int
    {
        $head = (string) stream_get_line($connection, 8192, "\r\n\r\n");
        if (str_contains($head, 'chunked')) {
            stream_get_line($connection, 1 << 20, "0\r\n\r\n");
        }

        return (int) substr($head, 9, 3);
    }
}
