<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** A request with the time at which it is to be sent, and then its answer. */
final class Arrival
{
    /** 0 if the client gave up. */
    public int $status = 0;
    /** From when it was due. */
    public float $seconds = INF;
    public string $response = '';

    /** @param int $client from 0 to 65,535: each sends from a loopback address of its own */
    public function __construct(public readonly float $at, public readonly string $path, public readonly int $client)
    {
    }
}
