<?php

declare(strict_types=1);

namespace RateLimiter\Laravel;

use Illuminate\Support\ConfigurationUrlParser;
use RateLimiter\ConfigurationException;

/**
 * Reads one connection of `database.redis`, as phpredis and Predis would, into a DSN and options.
 *
 * @internal
 */
final class RedisConnection
{
    private const TLS_SCHEMES = ['tls', 'ssl', 'rediss'];
    private const TLS_FILES = ['cafile' => 'tls_ca', 'local_cert' => 'tls_cert', 'local_pk' => 'tls_key'];
    private const TLS_DEFAULTS = ['verify_peer' => true, 'verify_peer_name' => true, 'allow_self_signed' => false];

    private readonly string $scheme;
    private readonly string $hosts;
    /** @var array<array-key, mixed>|null PHP's SSL context options, or null without TLS */
    private readonly ?array $tls;

    /**
     * @param list<array<array-key, mixed>> $nodes
     * @param array<array-key, mixed> $settings those of the first node, the connection and the client, merged
     * @param bool $listed whether the nodes were a list, as for a cluster or for sentinels
     */
    private function __construct(
        private readonly string $client,
        #[\SensitiveParameter] private readonly array $nodes,
        #[\SensitiveParameter] private readonly array $settings,
        private readonly bool $listed,
    ) {
        $host = $this->text('host');
        $this->scheme = str_starts_with($host, '/')
            ? 'unix'
            : strtolower(strstr($host, '://', true) ?: $this->text('scheme') ?: 'tcp');
        $this->hosts = implode(',', array_map(self::address(...), $nodes));
        $this->tls = $this->readTls();
    }

    /**
     * @param array<array-key, mixed> $redis the value of `database.redis`
     * @param array<array-key, mixed> $open the settings of the open client, which win
     */
    public static function named(string $name, #[\SensitiveParameter] array $redis, array $open = []): self
    {
        $clusters = isset($redis[$name]) ? [] : self::section($redis, 'clusters');
        $entry = self::section($redis, $name) ?: self::section($clusters, $name);
        $listed = isset($entry[0]);
        $nodes = $listed
            ? array_map(self::node(...), array_values(array_diff_key($entry, ['options' => 0, 'prefix' => 0])))
            : (isset($redis[$name]) ? [$open + self::node($redis[$name])] : []);

        $options = self::section($entry, 'options') + self::section($clusters, 'options')
            + self::section($redis, 'options');
        $client = (string) ($redis['client'] ?? 'phpredis');
        $parameters = $client === 'predis' ? self::section($options, 'parameters') : [];
        /** @var ?string $prefix */
        $prefix = $open['prefix'] ?? ($listed ? null : $nodes[0]['prefix'] ?? null) ?? $entry['prefix'] ?? null;
        $settings = $open + $options + ($nodes[0] ?? []) + (self::section($parameters, $name) ?: $parameters);
        $settings['prefix'] = $prefix ?? $options['prefix'] ?? '';

        return new self($client, $nodes, $settings, $listed);
    }

    public function prefix(): string
    {
        return $this->text('prefix');
    }

    /** Differs between servers and between databases, and holds no secret. */
    public function identity(): string
    {
        return str_replace(':6379/', '/', "$this->hosts/")
            . "{$this->text('path')}/{$this->text('service')}/{$this->database()}";
    }

    /** @throws ConfigurationException for what the extension would not reach in the same way */
    public function dsn(): string
    {
        $path = $this->scheme === 'unix' ? $this->text('path') ?: strstr(self::host($this->settings), '/') : false;
        $form = match (true) {
            !in_array($this->client, ['phpredis', 'predis'], true) => self::refuse('has a custom client'),
            $this->nodes === [] => self::refuse('is not in database.redis'),
            $this->hasOddTls() => self::refuse('has TLS settings that the extension lacks'),
            $path && !$this->listed => null,
            !in_array($this->scheme, ['tcp', 'redis', ...self::TLS_SCHEMES], true)
                => self::refuse('has an address that the extension cannot read'),
            !$this->listed => '',
            $this->hasSentinels() => '+sentinel',
            $this->client === 'phpredis', $this->text('cluster') === 'redis' && !$this->text('replication')
                => '+cluster',
            default => self::refuse('is sharded or replicated by its client'),
        };
        if ($form === null) {
            return 'unix://' . strtr(rawurlencode((string) $path), ['%2F' => '/']);
        }
        $master = $form === '+sentinel' ? '/' . rawurlencode($this->text('service') ?: 'mymaster') : '';

        return ($this->tls === null ? 'redis' : 'rediss') . "$form://$this->hosts$master";
    }

    /** @return array<string, string> */
    public function options(): array
    {
        $sentinel = $this->hasSentinels() ? $this->nodes[0] ?? [] : [];
        $server = $this->server();
        $login = self::section($server, 'password') ?: self::section(self::section($server, 'context'), 'auth')
            ?: [$server['username'] ?? '', $server['password'] ?? ''];
        $password = (string) array_pop($login);

        $options = [
            'username' => $password === '' ? '' : (string) array_pop($login),
            'password' => $password,
            'sentinel_username' => isset($sentinel['password']) ? (string) ($sentinel['username'] ?? '') : '',
            'sentinel_password' => (string) ($sentinel['password'] ?? ''),
            'db' => $this->listed && !$this->hasSentinels() ? '' : $this->database(),
            'tls_verify' => $this->isUnverified() ? 'false' : '',
        ];
        foreach (array_intersect_key($this->tls ?? [], self::TLS_FILES) as $name => $_) {
            $options[self::TLS_FILES[$name]] = (string) ($this->tls[$name] ?? '');
        }

        return array_diff($options, ['']);
    }

    private static function refuse(string $reason): never
    {
        throw new ConfigurationException("Set RATELIMITER_DSN: the app's Redis connection $reason");
    }

    private function hasSentinels(): bool
    {
        return $this->text('replication') === 'sentinel';
    }

    /**
     * With sentinels, a node's own settings are a sentinel's, and `parameters` are the master's.
     *
     * @return array<array-key, mixed>
     */
    private function server(): array
    {
        return $this->hasSentinels() ? self::section($this->settings, 'parameters') : $this->settings;
    }

    private function database(): string
    {
        return (string) (int) ($this->server()['database'] ?? 0);
    }

    /** Without a check of the signature, anyone can make a certificate that passes a check of the name. */
    private function isUnverified(): bool
    {
        return !($this->tls['verify_peer'] ?? true);
    }

    private function hasOddTls(): bool
    {
        if ($this->tls === null) {
            return false;
        }

        $unusual = array_diff_key($this->tls, self::TLS_FILES, $this->isUnverified() ? self::TLS_DEFAULTS : []);

        // Whether a context alone turns TLS on for one server depends on the version of Laravel.
        return !($this->listed || in_array($this->scheme, self::TLS_SCHEMES, true))
            || $unusual + self::TLS_DEFAULTS != self::TLS_DEFAULTS;
    }

    /** @return array<array-key, mixed>|null */
    private function readTls(): ?array
    {
        $secure = in_array($this->scheme, self::TLS_SCHEMES, true);
        if ($this->client === 'predis') {
            return $secure ? self::section($this->settings, 'ssl') : null;
        }
        // For a cluster, phpredis turns TLS on with any context.
        $context = self::section($this->settings, 'context');
        if ($context === []) {
            return $secure ? [] : null;
        }
        $stream = self::section($context, 'stream') + self::section($context, 'ssl')
            + array_diff_key($context, ['stream' => 0, 'ssl' => 0, 'auth' => 0]);

        return $secure || array_diff_key($context, ['auth' => 0]) !== [] ? $stream : null;
    }

    private function text(string $setting): string
    {
        return is_scalar($this->settings[$setting] ?? null) ? (string) $this->settings[$setting] : '';
    }

    /** @return array<array-key, mixed> */
    private static function node(#[\SensitiveParameter] mixed $node): array
    {
        $node = is_array($node) ? $node : ['url' => (string) $node];
        try {
            $node = empty($node['url']) ? $node : (new ConfigurationUrlParser())->parseConfiguration($node);
        } catch (\InvalidArgumentException) {
            // Laravel complains when the connection is used. This runs at boot, which must go on.
            return ['scheme' => 'malformed'];
        }

        return self::given(isset($node['driver']) ? ['scheme' => $node['driver']] + $node : $node);
    }

    /** @param array<array-key, mixed> $node */
    private static function host(#[\SensitiveParameter] array $node): string
    {
        $parts = explode('://', (string) ($node['host'] ?? '127.0.0.1'), 2);

        return $parts[1] ?? $parts[0];
    }

    /** @param array<array-key, mixed> $node */
    private static function address(#[\SensitiveParameter] array $node): string
    {
        $host = self::host($node);
        $port = (int) ($node['port'] ?? 0);

        return (substr_count($host, ':') > 1 && $host[0] !== '[' ? "[$host]" : $host)
            . ($port > 0 ? ":$port" : '');
    }

    /**
     * @param array<array-key, mixed> $settings
     * @return array<array-key, mixed>
     */
    private static function section(#[\SensitiveParameter] array $settings, string $name): array
    {
        return is_array($settings[$name] ?? null) ? self::given($settings[$name]) : [];
    }

    /**
     * Drops what an unset environment variable leaves. An empty prefix is meant.
     *
     * @param array<array-key, mixed> $settings
     * @return array<array-key, mixed>
     */
    private static function given(#[\SensitiveParameter] array $settings): array
    {
        foreach ($settings as $name => $value) { // @mago-expect analysis:mixed-assignment
            if ($value === null || $value === '' && $name !== 'prefix') {
                unset($settings[$name]);
            }
        }

        return $settings;
    }
}
