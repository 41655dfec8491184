<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\TempDir;

/** nginx on loopback with no PHP of its own: a reverse proxy, or a limiter to compare with. */
final class NginxProxy
{
    public readonly string $url;
    private readonly Process $process;

    public function __construct(string $location, string $http = '')
    {
        $port = Port::free();
        $this->url = "http://127.0.0.1:$port/";
        $folder = TempDir::create();
        $user = posix_geteuid() === 0 ? 'user root;' : '';
        $kinds = ['client_body', 'fastcgi', 'proxy', 'scgi', 'uwsgi'];
        $temporary = implode(' ', array_map(fn ($kind) => "{$kind}_temp_path $folder/$kind;", $kinds));
        file_put_contents("$folder/nginx.conf", <<<CONF
            $user
            daemon off;
            pid $folder/pid;
            events {}
            http {
                access_log off;
                $temporary
                $http
                server { listen 127.0.0.1:$port; location / { $location } }
            }
            CONF);
        $command = [Process::find('nginx'), '-e', 'stderr', '-c', "$folder/nginx.conf"];
        $this->process = new Process($command, orphanSignal: 'TERM');
        $this->process->await(fn () => is_file("$folder/pid"), 'it listened');
    }
}
