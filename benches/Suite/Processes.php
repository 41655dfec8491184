<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Meter;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\ApcuCounter;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Sample;
use RateLimiter\Bench\Store;
use RateLimiter\Bench\Workload;
use RateLimiter\Bench\WrongAnswer;

/** Forked workers, as FPM's are, share a fixed number of hits. They and Redis may use every core. */
final class Processes extends Suite
{
    private const LIMIT = 5_000_000;

    public function rows(): iterable
    {
        foreach (['one' => 1, 'many' => 100] as $name => $keys) {
            foreach ([1, 2, 4, 8, 16] as $workers) {
                yield "processes/$name/$workers" => fn () => $this->cores->on(
                    $this->cores->all,
                    fn () => $this->measure($keys, $workers),
                );
            }
        }
    }

    private function measure(int $keys, int $workers): Result
    {
        [$local, $redis, $limit] = [Store::sharedMemory(), Store::redis(), Algorithm::Fixed->limit(self::LIMIT)];
        $peer = Phpredis::all($redis, Algorithm::Fixed)[0];
        $side = fn (string $name, Role $role, \Closure $make) => (object) compact('name', 'role', 'make');
        $series = $this->contest->shorter()->interleave([
            $side('Shared memory', Role::Ours, fn () => Ours::consume($local, $limit)),
            $side('APCu counter', Role::Reference, fn () => ApcuCounter::side(self::LIMIT)),
            $side('Redis', Role::Ours, fn () => Ours::consume($redis, $limit)),
            $side('phpredis', Role::Reference, fn () => $peer->consume(self::LIMIT)),
        ], fn ($side) => $this->round($side->make, Workload::keys($keys), $workers));

        return new Result("$workers on " . ($keys === 1 ? 'one key' : "$keys keys"), $series);
    }

    private function round(\Closure $make, array $keys, int $workers): Sample
    {
        $side = $make();
        ($side->clear)($keys);
        $total = $side->servers ? 3200 : 320_000;
        $hitsPerKey = intdiv($total, $workers * count($keys));
        $timed = Workload::shuffled($keys, $hitsPerKey);
        $channels = [];
        for ($worker = 0; $worker < $workers; $worker++) {
            [$ours, $theirs] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            $pid = pcntl_fork();
            if ($pid === 0) {
                $core = $side->servers ? null : $this->cores->all[$worker % count($this->cores->all)];
                $this->work($make, $keys, $timed, $theirs, $core);
            }
            $channels[$pid] = $ours;
        }
        unset($theirs);
        $tellAll = fn () => array_map(fn ($channel) => fwrite($channel, "\n"), $channels);

        array_map(fgets(...), $channels);
        $meter = new Meter($side->servers);
        $tellAll();
        $allowed = array_sum(array_map(fn ($channel) => (int) fgets($channel), $channels));
        $sample = $meter->stop($total);
        $tellAll();
        array_map(fn ($pid) => pcntl_waitpid($pid, $status), array_keys($channels));

        // No update was lost.
        $remaining = $side->fieldsOf(($side->run)([$keys[0]])[1])['remaining'];
        $right = [$total, self::LIMIT - $workers * ($hitsPerKey + 1) - 1];
        WrongAnswer::unless($right, [$allowed, $remaining], $side->name);

        return $sample;
    }

    /**
     * Connects, says that it is ready, works when told to, and ends when told to.
     *
     * @param ?int $core Work that never sleeps is over before the scheduler would have spread it.
     */
    private function work(\Closure $make, array $keys, array $timed, $channel, ?int $core): void
    {
        try {
            if ($core !== null) {
                $this->cores->pin(getmypid(), $core);
            }
            $side = $make();
            ($side->run)($keys);
            fwrite($channel, "\n");
            fgets($channel);
            fwrite($channel, ($side->run)($timed)[0] . "\n");
            fgets($channel);
        } catch (\Throwable $error) {
            fwrite(STDERR, "$error\n");
        }
        // Shutdown would tear down what the parent still uses.
        posix_kill(getmypid(), SIGKILL);
    }
}
