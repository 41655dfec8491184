<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Psr\Log\AbstractLogger;

final class Records extends AbstractLogger
{
    public array $all = [];

    public function log($level, $message, array $context = []): void
    {
        $this->all[] = ['level' => $level, 'message' => $message] + $context;
    }

    public function at(string $level): array
    {
        return array_values(array_filter($this->all, fn ($record) => $record['level'] === $level));
    }
}
