<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** A proxy on loopback that spreads keys over three private servers. */
final class Twemproxy
{
    public readonly int $port;
    /** @var list<RedisServer> */
    public readonly array $shards;
    private readonly Process $process;

    public function __construct(bool $withHashTags = true)
    {
        $this->port = Port::free();
        $this->shards = array_map(fn () => new RedisServer(), range(1, 3));
        $config = TempDir::file('nutcracker.yml', implode("\n", [
            'pool:',
            "  listen: 127.0.0.1:$this->port",
            '  redis: true',
            ...($withHashTags ? ['  hash_tag: "{}"'] : []),
            '  servers:',
            ...array_map(fn ($shard) => "    - 127.0.0.1:$shard->port:1", $this->shards),
            '',
        ]));
        $statistics = ['--stats-addr', '127.0.0.1', '--stats-port', (string) Port::free()];
        $this->process = new Process([Process::find('nutcracker'), '--conf-file', $config, ...$statistics]);
        $this->process->await(fn () => Port::accepts("tcp://127.0.0.1:$this->port"), 'it listened');
    }

    /** A DSN with host-side shared memory of its own: each call is like another host. */
    public function dsn(array $options = []): string
    {
        return Stores::withOptions("redis://127.0.0.1:$this->port", $options);
    }
}
