<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** Stands before a real server on loopback, and spoils its replies on request. Commands always reach the server. */
final class FaultyProxy
{
    public readonly int $port;
    private readonly Script $script;
    private int $orders = 0;

    public function __construct(public readonly RedisServer $server)
    {
        $this->port = Port::free();
        $this->script = new Script(self::class . '::serve($port, $socket);', [
            'port' => $this->port,
            'socket' => $server->socket,
        ]);
        $this->script->process->awaitOutput('listening');
    }

    public function dsn(array $options = []): string
    {
        return Stores::withOptions("redis://127.0.0.1:$this->port", $options);
    }

    /**
     * @param string $fault `none`; `trickle`, a byte at a time; `close`, in place of the reply; `double`, the
     *     reply twice; or `replace`, those bytes in its place
     * @param float $pause seconds before each byte that trickles
     */
    public function set(string $fault, string $bytes = '', float $pause = 0): void
    {
        $this->script->process->write(json_encode([++$this->orders, $fault, bin2hex($bytes), $pause]) . "\n");
        $this->script->process->awaitOutput("order $this->orders.");
    }

    /** The proxy's own process. */
    public static function serve(int $port, string $socket): void
    {
        $context = stream_context_create(['socket' => ['tcp_nodelay' => true]]);
        $listener = stream_socket_server("tcp://127.0.0.1:$port", context: $context);
        [$fault, $hex, $pause, $links] = ['none', '', 0, []];
        echo 'listening';
        while (true) {
            $ready = [STDIN, $listener, ...array_column($links, 'client'), ...array_column($links, 'server')];
            $none = null;
            stream_select($ready, $none, $none, array_filter(array_column($links, 'owed')) ? 0 : 60, 100);
            if (in_array(STDIN, $ready, true)) {
                [$order, $fault, $hex, $pause] = json_decode(fgets(STDIN));
                echo "order $order.";
            }
            if (in_array($listener, $ready, true)) {
                $client = stream_socket_accept($listener);
                $links[] = ['client' => $client, 'server' => stream_socket_client("unix://$socket"), 'owed' => ''];
            }
            $links = array_filter(array_map(fn ($link) => self::relay($link, $ready, $fault, $hex, $pause), $links));
        }
    }

    /** Gives the link back, or null once it is closed. */
    private static function relay(array $link, array $ready, string $fault, string $hex, float $pause): ?array
    {
        if (in_array($link['client'], $ready, true)) {
            $commands = (string) @stream_socket_recvfrom($link['client'], 65_536);
            if ($commands === '') {
                return null;
            }
            fwrite($link['server'], $commands);
        }
        if (in_array($link['server'], $ready, true)) {
            $reply = (string) @stream_socket_recvfrom($link['server'], 65_536);
            if ($reply === '' || $fault === 'close') {
                fclose($link['client']);

                return null;
            }
            $link['due'] = microtime(true) + $pause;
            $link['owed'] .= match ($fault) {
                'double' => $reply . $reply,
                'replace' => hex2bin($hex),
                default => $reply,
            };
        }
        if ($link['owed'] !== '' && microtime(true) >= $link['due']) {
            $length = $fault === 'trickle' ? 1 : strlen($link['owed']);
            @fwrite($link['client'], $link['owed'], $length);
            $link = ['owed' => substr($link['owed'], $length), 'due' => microtime(true) + $pause] + $link;
        }

        return $link;
    }
}
