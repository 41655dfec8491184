<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

use Random\Engine\Mt19937;
use Random\Randomizer;

/** Requests that arrive on their own schedule, however slowly they are answered. */
final class Traffic
{
    /** nginx must say when it answered, since an answer is read only later. */
    public const NGINX_CONFIG = 'access_log off; add_header X-Answered $msec always;';

    /** @var list<Arrival> */
    private array $arrivals = [];
    private readonly Randomizer $random;

    public function __construct()
    {
        $this->random = new Randomizer(new Mt19937(1));
    }

    /** Adds that many requests at random times, from clients that are chosen at random. */
    public function add(string $path, float $count, float $from, float $until, array $clients = [0]): self
    {
        for ($left = round($count); $left > 0; $left--) {
            $at = $from + ($until - $from) * $this->random->getInt(0, 1_000_000) / 1e6;
            $this->arrivals[] = new Arrival($at, $path, $clients[$this->random->getInt(0, count($clients) - 1)]);
        }

        return $this;
    }

    /**
     * @param float $patience the seconds after which a client gives up
     * @return list<Arrival>
     */
    public function send(Nginx $nginx, float $patience): array
    {
        self::allowManySockets();
        usort($this->arrivals, fn ($one, $other) => $one->at <=> $other->at);
        [$start, $open] = [microtime(true), new \SplQueue()];
        $collect = function () use ($start, $open, $patience) {
            while (!$open->isEmpty() && self::read($start, $patience, ...$open->bottom())) {
                fclose($open->dequeue()[1]);
            }
        };
        foreach ($this->arrivals as $arrival) {
            $collect();
            usleep(max(0, (int) (($start + $arrival->at - microtime(true)) * 1e6)));
            $open->enqueue([$arrival, self::open($nginx, $arrival)]);
        }
        for ($collect(); !$open->isEmpty(); $collect()) {
            usleep(10_000);
        }

        return $this->arrivals;
    }

    /** Servers that start afterwards inherit it. */
    public static function allowManySockets(): void
    {
        $most = (int) posix_getrlimit()['hard openfiles'];
        posix_setrlimit(POSIX_RLIMIT_NOFILE, $most, $most);
    }

    private static function open(Nginx $nginx, Arrival $arrival): mixed
    {
        $from = long2ip(ip2long('127.1.0.0') + $arrival->client);
        $context = stream_context_create(['socket' => ['bindto' => "$from:0"]]);
        $socket = stream_socket_client("tcp://127.0.0.1:$nginx->port", timeout: 10, context: $context);
        fwrite($socket, "GET $arrival->path HTTP/1.0\r\n\r\n");
        stream_set_blocking($socket, false);

        return $socket;
    }

    /** False while its client would still wait. */
    private static function read(float $start, float $patience, Arrival $arrival, mixed $socket): bool
    {
        $isLate = microtime(true) > $start + $arrival->at + $patience;
        $arrival->response .= stream_get_contents($socket);
        if (!preg_match('~^HTTP/1\.1 (\d+).*X-Answered: ([\d.]+)\r~s', $arrival->response, $match)) {
            return $isLate;
        }
        $seconds = $match[2] - $start - $arrival->at;
        if ($seconds <= $patience) {
            [$arrival->status, $arrival->seconds] = [(int) $match[1], $seconds];
        }

        return $isLate || feof($socket);
    }
}
