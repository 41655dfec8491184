<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** A private Cluster on loopback. Shard n starts with the nth equal share of the slots. It takes 2 s to start. */
final class RedisCluster
{
    private const SLOTS = 16_384;
    private const BUS_OFFSET = 10_000;

    /** @var list<RedisServer> as they were at the start */
    public readonly array $primaries;
    /** @var list<RedisServer> the replica of each primary, if asked for */
    public readonly array $replicas;

    /** @param list<string> $config more lines for each redis.conf */
    public function __construct(
        int $shards = 3,
        bool $withReplicas = false,
        array $config = [],
        private readonly ?string $password = null,
        private readonly ?Certificates $tls = null,
    ) {
        $nodes = array_map(fn () => $this->startNode($config), range(1, $withReplicas ? 2 * $shards : $shards));
        [$this->primaries, $this->replicas] = array_chunk($nodes, $shards) + [1 => []];
        foreach (array_chunk(range(0, self::SLOTS - 1), (int) ceil(self::SLOTS / $shards)) as $shard => $slots) {
            $nodes[$shard]->call('CLUSTER', 'ADDSLOTS', ...$slots);
        }
        foreach ($nodes as $number => $node) {
            $node->call('CLUSTER', 'SET-CONFIG-EPOCH', $number + 1);
        }
        foreach ($nodes as $number => $node) {
            foreach (array_slice($nodes, 0, $number) as $other) {
                $node->call('CLUSTER', 'MEET', '127.0.0.1', $other->port);
            }
        }
        foreach ($this->replicas as $shard => $replica) {
            $primary = self::id($nodes[$shard]);
            Wait::until(fn () => str_contains($replica->call('CLUSTER', 'NODES'), $primary), 'the nodes to meet');
            $replica->call('CLUSTER', 'REPLICATE', $primary);
        }
        foreach ($nodes as $node) {
            Wait::until(fn () => $this->isReady($node), 'the Cluster to form');
        }
    }

    /** One Cluster for the whole run, for tests that keep to their own prefix and do it no harm. */
    public static function shared(): self
    {
        static $shared = new self();

        return $shared;
    }

    /** A DSN with host-side shared memory of its own: each call is like another host. */
    public function dsn(array $options = []): string
    {
        $scheme = $this->tls ? 'rediss+cluster' : 'redis+cluster';
        $seeds = implode(',', array_map(fn ($node) => "127.0.0.1:$node->port", $this->primaries));
        $options += ['password' => $this->password] + ($this->tls?->options() ?? []);

        return Stores::withOptions("$scheme://$seeds", $options);
    }

    /** Moves a slot as `redis-cli --cluster reshard` does, calling `$meanwhile` before and after each key. */
    public function moveSlot(int $slot, RedisServer $from, RedisServer $to, callable $meanwhile): void
    {
        $to->call('CLUSTER', 'SETSLOT', $slot, 'IMPORTING', self::id($from));
        $from->call('CLUSTER', 'SETSLOT', $slot, 'MIGRATING', self::id($to));
        $meanwhile();
        while ($keys = $from->call('CLUSTER', 'GETKEYSINSLOT', $slot, 1)) {
            $from->call('MIGRATE', '127.0.0.1', $to->port, $keys[0], 0, 30_000);
            $meanwhile();
        }
        foreach ([$to, $from, ...$this->primaries] as $node) {
            $node->call('CLUSTER', 'SETSLOT', $slot, 'NODE', self::id($to));
        }
    }

    private function startNode(array $config): RedisServer
    {
        do {
            $port = Port::free();
            $bus = $port + self::BUS_OFFSET;
        } while ($bus > 32_000 || Port::accepts("tcp://127.0.0.1:$bus"));

        return new RedisServer([
            'cluster-enabled yes',
            'cluster-require-full-coverage no',
            'repl-diskless-sync-delay 0',
            ...($this->password === null ? [] : ["masterauth \"$this->password\""]),
            ...($this->tls?->config($port) ?? []),
            ...$config,
        ], password: $this->password, port: $port);
    }

    private function isReady(RedisServer $node): bool
    {
        return str_contains($node->call('CLUSTER', 'INFO'), 'cluster_state:ok')
            && count($node->call('CLUSTER', 'SLOTS')) === count($this->primaries)
            && substr_count($node->call('CLUSTER', 'NODES'), 'slave ') === count($this->replicas)
            && $node->info('master_link_status') !== 'down';
    }

    private static function id(RedisServer $node): string
    {
        return $node->call('CLUSTER', 'MYID');
    }
}
