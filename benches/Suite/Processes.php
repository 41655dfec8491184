<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Algorithm;
use RateLimiter\Bench\Figure;
use RateLimiter\Bench\Meter;
use RateLimiter\Bench\Ours;
use RateLimiter\Bench\Peer\ApcuCounter;
use RateLimiter\Bench\Peer\Phpredis;
use RateLimiter\Bench\Row;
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
        yield 'processes/shm' => new Row('Shared memory, 4 processes on one key', $this->sharedMemory(...), 1);
        yield 'processes/redis' => new Row('Redis, saturated by 16 processes', $this->redis(...), 1, Figure::RedisCpu);
    }

    private function sharedMemory(): array
    {
        $store = Store::sharedMemory();

        return $this->measure([
            fn () => Ours::consume($store, Algorithm::Fixed->limit(self::LIMIT)),
            fn () => ApcuCounter::side(self::LIMIT),
        ], keys: 1, workers: 4);
    }

    private function redis(): array
    {
        $store = $this->cores->on($this->cores->all, Store::redis(...));
        $peer = Phpredis::fixed($store);

        return $this->measure([
            fn () => Ours::consume($store, Algorithm::Fixed->limit(self::LIMIT)),
            fn () => $peer->consume(self::LIMIT),
        ], keys: 100, workers: 16);
    }

    /** @param list<\Closure> $makers each makes a side, which every worker does for a connection of its own */
    private function measure(array $makers, int $keys, int $workers): array
    {
        $sides = array_map(fn ($make) => (object) (['make' => $make] + get_object_vars($make())), $makers);
        $round = fn ($side) => $this->round($side->make, Workload::keys($keys), $workers);

        return $this->cores->on($this->cores->all, fn () => $this->contest->interleave($sides, $round));
    }

    private function round(\Closure $make, array $keys, int $workers): Sample
    {
        $side = $make();
        ($side->clear)($keys);
        $total = $side->server ? 3200 : 320_000;
        $hitsPerKey = intdiv($total, $workers * count($keys));
        $timed = Workload::shuffled($keys, $hitsPerKey);
        $channels = [];
        for ($worker = 0; $worker < $workers; $worker++) {
            [$ours, $theirs] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            $pid = pcntl_fork();
            if ($pid === 0) {
                $core = $side->server ? null : $this->cores->all[$worker % count($this->cores->all)];
                $this->work($make, $keys, $timed, $theirs, $core);
            }
            $channels[$pid] = $ours;
        }
        unset($theirs);
        $tellAll = fn () => array_map(fn ($channel) => fwrite($channel, "\n"), $channels);

        array_map(fgets(...), $channels);
        $meter = new Meter($side->server);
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
