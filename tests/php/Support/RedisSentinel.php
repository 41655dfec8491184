<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** A master named `main`, its replica, and one sentinel, which needs no election and so fails over at once. */
final class RedisSentinel
{
    /** As they were at the start. */
    public readonly RedisServer $master;
    public readonly RedisServer $replica;
    public readonly RedisServer $sentinel;

    public function __construct(
        private readonly ?string $password = null,
        private readonly ?string $sentinelPassword = null,
        private readonly ?Certificates $tls = null,
    ) {
        $data = ['repl-diskless-sync-delay 0', ...($password === null ? [] : ["masterauth \"$password\""])];
        $this->master = $this->start($data, [], $password);
        $this->replica = $this->start([...$data, "replicaof 127.0.0.1 {$this->master->port}"], [], $password);
        Wait::until(fn () => $this->replica->info('master_link_status') === 'up', 'the replica');
        $this->sentinel = $this->start([
            "sentinel monitor main 127.0.0.1 {$this->master->port} 1",
            'sentinel down-after-milliseconds main 60000',
            'sentinel failover-timeout main 5000',
            "sentinel known-replica main 127.0.0.1 {$this->replica->port}",
            ...($password === null ? [] : ["sentinel auth-pass main \"$password\""]),
        ], ['--sentinel'], $sentinelPassword);
        Wait::until(function () {
            $fields = array_column(array_chunk($this->sentinel->call('SENTINEL', 'REPLICAS', 'main')[0], 2), 1, 0);

            return $fields['master-link-status'] === 'ok' && $fields['flags'] === 'slave';
        }, 'the sentinel to reach the replica');
    }

    /**
     * A DSN with host-side shared memory of its own: each call is like another host.
     *
     * @param list<int> $portsBefore further sentinels, named first
     */
    public function dsn(array $options = [], array $portsBefore = []): string
    {
        $scheme = $this->tls ? 'rediss+sentinel' : 'redis+sentinel';
        $hosts = implode(',', array_map(fn ($port) => "127.0.0.1:$port", [...$portsBefore, $this->sentinel->port]));
        $options += ['password' => $this->password, 'sentinel_password' => $this->sentinelPassword];

        return Stores::withOptions("$scheme://$hosts/main", $options + ($this->tls?->options() ?? []));
    }

    /** Promotes the replica, whether or not the master is up, and returns once the sentinel names it. */
    public function failOver(): void
    {
        $this->sentinel->call('SENTINEL', 'FAILOVER', 'main');
        Wait::until(
            fn () => $this->sentinel->call('SENTINEL', 'get-master-addr-by-name', 'main')[1] == $this->replica->port,
            'the failover',
        );
    }

    private function start(array $config, array $arguments, ?string $password): RedisServer
    {
        $port = Port::free();

        return new RedisServer([...$this->tls?->config($port) ?? [], ...$config], $arguments, $password, $port);
    }
}
