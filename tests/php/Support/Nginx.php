<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** nginx on loopback. It sends every path to one front controller, on its pools in turn. */
final class Nginx
{
    public readonly int $port;
    public readonly string $accessLog;
    public readonly Process $process;

    /**
     * @param list<FpmPool> $pools kept running for as long as this object
     * @param string $config more directives for the server block
     * @param string $http more directives for the http block
     */
    public function __construct(
        string $frontController,
        public readonly array $pools,
        string $config = '',
        string $http = '',
    ) {
        $this->port = Port::free();
        $folder = TempDir::create();
        $this->accessLog = "$folder/access.log";
        $script = realpath($frontController);
        $name = basename($script);
        $user = posix_geteuid() === 0 ? 'user root;' : '';
        $upstreams = implode(' ', array_map(fn ($pool) => "server unix:$pool->socket max_fails=0;", $pools));
        file_put_contents("$folder/nginx.conf", <<<CONF
            $user
            daemon off;
            pid $folder/pid;
            events { worker_connections 10000; }
            http {
                access_log $this->accessLog;
                client_body_temp_path $folder/body;
                fastcgi_temp_path $folder/fastcgi;
                proxy_temp_path $folder/proxy;
                scgi_temp_path $folder/scgi;
                uwsgi_temp_path $folder/uwsgi;
                $http
                upstream pools { $upstreams }
                server {
                    listen 127.0.0.1:$this->port;
                    $config
                    location / {
                        fastcgi_pass pools;
                        fastcgi_next_upstream off;
                        fastcgi_param SCRIPT_FILENAME "$script";
                        fastcgi_param SCRIPT_NAME "/$name";
                        fastcgi_param REQUEST_METHOD \$request_method;
                        fastcgi_param REQUEST_URI \$request_uri;
                        fastcgi_param QUERY_STRING \$query_string;
                        fastcgi_param CONTENT_TYPE \$content_type;
                        fastcgi_param CONTENT_LENGTH \$content_length;
                        fastcgi_param SERVER_PROTOCOL \$server_protocol;
                        fastcgi_param SERVER_NAME \$server_addr;
                        fastcgi_param SERVER_PORT \$server_port;
                        fastcgi_param REMOTE_ADDR \$remote_addr;
                    }
                }
            }
            CONF);
        $command = [Process::find('nginx'), '-e', 'stderr', '-c', "$folder/nginx.conf"];
        $this->process = new Process($command, orphanSignal: 'TERM');
        $this->process->await(fn () => is_file("$folder/pid"), 'it listened');
    }

    /** Starts that many new pools, with `$env` in their workers, and nginx before them. */
    public static function serve(string $frontController, array $env = [], int $pools = 1, int $workers = 4): self
    {
        return new self($frontController, array_map(fn () => new FpmPool($env, $workers), range(1, $pools)));
    }

    public function url(string $path = '/'): string
    {
        return "http://127.0.0.1:$this->port$path";
    }
}
