<?php

declare(strict_types=1);

namespace RateLimiter\Console\Doctor;

use RateLimiter\ConfigurationException;
use RateLimiter\Exception;
use RateLimiter\Internal\Probe;

/** @internal */
final class RedisChecks
{
    private const OLDEST_VERSION = '6.0';
    private const PINGS = 5;
    private const SLOW_SECONDS = 0.01;
    /** Enough that a Cluster's every shard gets one. */
    private const KEYS_PER_SERVER = 32;

    public function __construct(private readonly \RateLimiter $limiter)
    {
    }

    /** @return list<Finding> */
    public function run(): array
    {
        try {
            $servers = Probe::servers($this->limiter);
            $latencies = $this->bestLatencies($servers);
        } catch (Exception $error) {
            return [new Finding('reachability', Finding::FAILURE, $error->getMessage())];
        }

        $findings = [];
        foreach ($servers as ['address' => $address, 'info' => $info, 'error' => $error]) {
            $latency = $latencies[$address] ?? null;
            if ($latency === null) {
                $findings[] = new Finding('reachability', Finding::FAILURE, $error ?? "$address does not answer");
                continue;
            }
            $findings[] = Finding::of('reachability', "$address answers");
            $findings[] = Finding::of(
                'latency',
                \sprintf('%s is %.3f ms away', $address, $latency * 1e3),
                $latency > self::SLOW_SECONDS ? 'every request waits that long' : null,
            );
            \array_push($findings, ...($info === null
                ? [Finding::of('version', "$address gives no INFO", "its version and policy are unknown: $error")]
                : [self::version($address, $info), self::eviction($address, $info)]));
        }

        return \count($latencies) === \count($servers) ? [...$findings, $this->access(\count($servers))] : $findings;
    }

    /**
     * @param list<array{address: string, latency: ?float, info: ?string, error: ?string}> $servers
     * @return array<string, float> for those that answer
     */
    private function bestLatencies(array $servers): array
    {
        $best = [];
        for ($ping = 1; $ping <= self::PINGS; $ping++) {
            $servers = $ping === 1 ? $servers : Probe::servers($this->limiter);
            foreach ($servers as ['address' => $address, 'latency' => $latency]) {
                if ($latency !== null) {
                    $best[$address] = \min($best[$address] ?? $latency, $latency);
                }
            }
            // A silent server would cost its whole timeout each time.
            if (\count($best) < \count($servers)) {
                break;
            }
        }

        return $best;
    }

    private static function version(string $address, string $info): Finding
    {
        [$valkey, $redis] = [self::field($info, 'valkey_version'), self::field($info, 'redis_version')];
        if ($redis === '') {
            return Finding::of('version', "$address names no version", self::OLDEST_VERSION . ' or later is needed');
        }
        $fact = "$address runs " . ($valkey === '' ? "Redis $redis" : "Valkey $valkey");

        return \version_compare($redis, self::OLDEST_VERSION, '<')
            ? new Finding('version', Finding::FAILURE, "$fact, and " . self::OLDEST_VERSION . ' or later is needed')
            : Finding::of('version', $fact);
    }

    private static function eviction(string $address, string $info): Finding
    {
        [$policy, $most] = [self::field($info, 'maxmemory_policy'), (int) self::field($info, 'maxmemory')];
        $percent = \intdiv(100 * (int) self::field($info, 'used_memory'), \max($most, 1));
        $evicted = (int) self::field($info, 'evicted_keys');
        $fact = "$address " . ($policy === '' ? 'names no policy' : "has the policy $policy") . ' and '
            . ($most === 0 ? 'names no maxmemory' : "uses $percent% of maxmemory")
            . ($evicted > 0 ? ", and has evicted $evicted keys" : '');

        // A managed service has a limit even where INFO shows none.
        return Finding::of('eviction', $fact, match (true) {
            $policy === '' => 'an evicted counter starts from zero, so check that the service evicts nothing',
            // Every counter has a TTL, so the volatile policies take them too.
            $policy !== 'noeviction' => 'an evicted counter starts from zero, so set maxmemory-policy noeviction',
            $most > 0 && $percent >= 90 => 'when it is full, on_failure decides',
            default => null,
        });
    }

    private static function field(string $info, string $name): string
    {
        $match = [];

        return \preg_match("/^$name:(\S*)/m", $info, $match) === 1 ? $match[1] : '';
    }

    private function access(int $servers): Finding
    {
        try {
            $this->useEveryCommand($servers);
        } catch (Exception $error) {
            $check = $error instanceof ConfigurationException ? 'acl' : 'writes';

            return new Finding($check, Finding::FAILURE, $error->getMessage());
        }

        return Finding::of('acl', 'throw-away keys under the prefix took charges, a block, a permit and a reset');
    }

    /** Whatever a failure leaves behind expires within a minute. */
    private function useEveryCommand(int $servers): void
    {
        $key = 'doctor:' . \bin2hex(\random_bytes(8));
        $limit = '100/minute; 100/minute fixed';
        $keys = \array_map(static fn (int $it): string => "$key:$it", \range(1, $servers * self::KEYS_PER_SERVER));

        $this->limiter->consumeEach($keys, $limit);
        // A long log is changed in place, by commands that a short one does not need.
        for ($hit = 0; $hit < 20; $hit++) {
            $this->limiter->consume($key, $limit);
            \usleep(1_000);
        }
        $this->limiter->block($key, $limit, 1);
        $permit = $this->limiter->acquire($key, 1, 10);
        $permit?->renew();
        $permit?->release();
        foreach ([$key, ...$keys] as $used) {
            $this->limiter->reset($used, $limit);
        }
    }
}
