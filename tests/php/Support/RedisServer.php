<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

use Predis\Client;

/** A private server on loopback. The variable REDIS_SERVER chooses the program. */
final class RedisServer
{
    public readonly int $port;
    public readonly string $folder;
    public readonly string $socket;
    public Process $process;
    private ?Client $client = null;

    /**
     * @param list<string> $config more lines for redis.conf, which win over the defaults
     * @param list<string> $arguments more arguments, such as `--sentinel`
     * @param ?string $password sets `requirepass`, and is used by `dsn()` and `client()`
     */
    public function __construct(
        array $config = [],
        private readonly array $arguments = [],
        private readonly ?string $password = null,
        ?int $port = null,
    ) {
        $this->port = $port ?? Port::free();
        $this->folder = TempDir::create();
        $this->socket = "$this->folder/redis.sock";
        file_put_contents("$this->folder/redis.conf", implode("\n", [
            'bind 127.0.0.1',
            "port $this->port",
            "unixsocket $this->socket",
            "dir $this->folder",
            'save ""',
            ...($password === null ? [] : ["requirepass \"$password\""]),
            ...$config,
            '',
        ]));
        $this->start();
    }

    /** One server for the whole run, for tests that keep to their own prefix and do it no harm. */
    public static function shared(): self
    {
        static $shared = new self();

        return $shared;
    }

    /** A DSN with host-side shared memory of its own: each call is like another host. */
    public function dsn(array $options = []): string
    {
        $credentials = $this->password === null ? '' : ':' . rawurlencode($this->password) . '@';

        return Stores::withOptions("redis://{$credentials}127.0.0.1:$this->port", $options);
    }

    public function client(): Client
    {
        return $this->client ??= new Client(['scheme' => 'unix', 'path' => $this->socket] + array_filter([
            'password' => $this->password,
        ]));
    }

    /** Sends one command. Throws on an error reply. */
    public function call(string|int|float ...$command): mixed
    {
        $reply = $this->client()->executeRaw(array_map(strval(...), $command), $failed);

        return $failed ? throw new \RuntimeException("$command[0]: $reply") : $reply;
    }

    /** One field of INFO, such as `total_connections_received`. */
    public function info(string $field): ?string
    {
        return preg_match("/^$field:(.*)\r$/m", $this->call('INFO', 'everything'), $match) ? $match[1] : null;
    }

    /** How often the server read from a client while the work ran: its round trips, if each was small. */
    public function readsDuring(callable $work): int
    {
        $before = $this->info('total_reads_processed');
        $work();

        return $this->info('total_reads_processed') - $before - 1;
    }

    public function start(): void
    {
        $program = getenv('REDIS_SERVER') ?: 'redis-server';
        $this->process = new Process([$program, "$this->folder/redis.conf", ...$this->arguments]);
        // The Unix socket is the last that it opens.
        $this->process->await(fn () => Port::accepts("unix://$this->socket"), 'it listened');
    }

    /** A clean shutdown. */
    public function stop(): void
    {
        $this->process->signal(SIGTERM);
        $this->thaw();
        $this->process->wait();
        $this->client = null;
    }

    public function kill(): void
    {
        $this->process->stop();
        $this->client = null;
    }

    /** Kills it and starts it on the same port, with whatever it had saved. */
    public function restart(): void
    {
        $this->kill();
        $this->start();
    }

    public function freeze(): void
    {
        $this->process->freeze();
    }

    public function thaw(): void
    {
        $this->process->signal(SIGCONT);
    }
}
