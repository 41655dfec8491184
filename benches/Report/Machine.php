<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Report;

use RateLimiter\Bench\Cores;
use RateLimiter\Tests\Support\Process;

final class Machine
{
    /** @return array<string, string> */
    public static function describe(Cores $cores, int $rounds): array
    {
        $cpu = file_get_contents('/proc/cpuinfo');
        $model = preg_match('/^model name\s*: (.*)/m', $cpu, $match) ? $match[1] : php_uname('m');
        $server = Process::run([getenv('REDIS_SERVER') ?: 'redis-server', '--version']);

        return [
            'Processor' => "$model, " . count($cores->all) . ' cores'
                . (str_contains($cpu, ' hypervisor') ? ', a virtual machine' : ''),
            'Software' => implode(', ', [
                'Linux ' . preg_replace('/^(\d+\.\d+).*/', '$1', php_uname('r')),
                'PHP ' . PHP_VERSION,
                preg_replace('/^(\w+) server v=(\S+).*/s', '$1 $2', $server),
                'phpredis ' . phpversion('redis'),
                'APCu ' . phpversion('apcu'),
                'Laravel ' . \Illuminate\Foundation\Application::VERSION,
                'Symfony ' . \Symfony\Component\HttpKernel\Kernel::VERSION,
            ]),
            'Rounds' => "$rounds, and about twice that for added costs",
            'Load average at the start' => number_format(sys_getloadavg()[0], 1),
        ];
    }
}
