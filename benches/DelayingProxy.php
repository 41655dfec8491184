<?php

declare(strict_types=1);

namespace RateLimiter\Bench;

use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;

/** Stands before a server on loopback and holds back each reply. Replies overlap, as they do on a wire. */
final class DelayingProxy
{
    private const DELAY_NANOSECONDS = 1_000_000;

    public readonly int $port;
    private readonly Script $script;

    public function __construct(RedisServer $server)
    {
        $this->port = Port::free();
        $this->script = new Script('require $autoload; ' . self::class . '::serve($port, $target);', [
            'autoload' => __DIR__ . '/autoload.php',
            'port' => $this->port,
            'target' => $server->port,
        ]);
        $this->script->process->awaitOutput('listening');
    }

    /** The proxy's own process. */
    public static function serve(int $port, int $target): never
    {
        $context = stream_context_create(['socket' => ['tcp_nodelay' => true]]);
        $listener = stream_socket_server("tcp://127.0.0.1:$port", context: $context);
        [$links, $held, $none] = [[], [], null];
        echo 'listening';
        while (true) {
            $ready = [$listener, ...array_column($links, 'from')];
            $wait = $held ? max(0, intdiv($held[0]['due'] - hrtime(true), 1000)) : 60_000_000;
            stream_select($ready, $none, $none, 0, $wait);
            foreach ($ready as $socket) {
                if ($socket === $listener) {
                    $client = stream_socket_accept($listener);
                    $server = stream_socket_client("tcp://127.0.0.1:$target", context: $context);
                    $links[(int) $client] = ['from' => $client, 'to' => $server, 'delayed' => false];
                    $links[(int) $server] = ['from' => $server, 'to' => $client, 'delayed' => true];
                } elseif ($link = $links[(int) $socket] ?? null) {
                    $bytes = (string) @stream_socket_recvfrom($socket, 1 << 18);
                    if ($bytes === '') {
                        unset($links[(int) $socket], $links[(int) $link['to']]);
                    } elseif ($link['delayed']) {
                        $held[] = ['due' => hrtime(true) + self::DELAY_NANOSECONDS, 'bytes' => $bytes] + $link;
                    } else {
                        fwrite($link['to'], $bytes);
                    }
                }
            }
            while ($held && $held[0]['due'] <= hrtime(true)) {
                ['to' => $client, 'bytes' => $bytes] = array_shift($held);
                @fwrite($client, $bytes);
            }
        }
    }
}
