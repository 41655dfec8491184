<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Guard;

use RateLimiter\Internal\Guard;
use RateLimiter\Tests\Support\Apache;
use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\HttpResponse;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Port;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

/** `app.php` behind the guard, on one of the three servers. */
final class Site
{
    public readonly string $folder;
    public readonly string $rulesFile;
    public Nginx|Apache|Process $server;
    private int $port;
    private readonly array $ini;

    /**
     * @param ?array $rules null for no file
     * @param array<string, string> $ini for php.ini
     * @param string $config for FPM's pool, or for Apache
     */
    public function __construct(
        private readonly string $kind,
        ?array $rules,
        array $ini = [],
        private readonly string $config = '',
    ) {
        $this->folder = self::openFolder();
        $this->rulesFile = "$this->folder/limits.json";
        copy(__DIR__ . '/app.php', "$this->folder/index.php");
        file_put_contents("$this->folder/count.php", '<?php file_put_contents(__DIR__ . "/runs", ".", FILE_APPEND);');
        if ($rules !== null) {
            $this->write(json_encode($rules));
        }
        $this->ini = $ini + [
            'ratelimiter.rules' => $this->rulesFile,
            'ratelimiter.dsn' => self::dsn('shm'),
            'auto_prepend_file' => "$this->folder/count.php",
            'auto_append_file' => "$this->folder/count.php",
            'opcache.file_update_protection' => '0',
            'log_errors' => '1',
            'error_log' => "$this->folder/log",
        ];
        $this->start();
    }

    public function __destruct()
    {
        $name = substr(Guard::defaultDsn($this->rulesFile), strlen('shm://'));
        array_map(unlink(...), glob("{/dev/shm,/tmp}/ratelimiter-[0-9]*/$name.*", GLOB_BRACE));
    }

    public static function servers(): array
    {
        return ['fpm' => ['fpm'], 'apache' => ['apache'], 'built-in' => ['built-in']];
    }

    public static function dsn(string $store): string
    {
        return Stores::dsn($store, ['shm_dir' => self::openFolder()]);
    }

    /** Starts a new server, whose workers have seen nothing. */
    public function start(): void
    {
        $script = "$this->folder/index.php";
        $quoted = array_map(fn ($value) => "\"$value\"", $this->ini);
        if ($this->kind === 'built-in') {
            $this->port = Port::free();
            $settings = array_map(fn ($name) => "-d$name=$quoted[$name]", array_keys($quoted));
            $command = [PHP_BINARY, ...$settings, '-S', "127.0.0.1:$this->port", '-t', $this->folder];
            $this->server = new Process($command, ['PHP_CLI_SERVER_WORKERS' => '4']);
            $this->server->await(fn () => Port::accepts("tcp://127.0.0.1:$this->port"), 'it listened');

            return;
        }
        $this->server = $this->kind === 'fpm'
            ? new Nginx($script, [new FpmPool(ini: $quoted, config: $this->config)])
            : new Apache($script, $this->ini, config: $this->config);
        $this->port = $this->server->port;
    }

    public function write(string $rules): void
    {
        file_put_contents("$this->rulesFile.new", $rules);
        rename("$this->rulesFile.new", $this->rulesFile);
    }

    /** @param string $line such as `POST /login`, or a path for a GET */
    public function request(string $line = '/', array $headers = [], string|array|null $body = null): array
    {
        [$method, $path] = array_pad(explode(' ', $line, 2), -2, 'GET');

        return ['url' => "http://127.0.0.1:$this->port$path"] + compact('method', 'headers', 'body');
    }

    public function send(string $line = '/', array $headers = [], string|array|null $body = null): HttpResponse
    {
        return HttpClient::send($this->request($line, $headers, $body));
    }

    /** @param string|array ...$requests each a line, or the arguments of `send` */
    public function statuses(string|array ...$requests): array
    {
        return array_map(fn ($request) => $this->send(...(array) $request)->status, $requests);
    }

    /** How often the prepended and appended file has run. */
    public function runs(): int
    {
        return strlen((string) @file_get_contents("$this->folder/runs"));
    }

    /** @return list<string> the extension's lines in PHP's error log */
    public function logged(): array
    {
        preg_match_all('/ratelimiter: (.*)/', (string) @file_get_contents("$this->folder/log"), $lines);

        return $lines[1];
    }

    /** Apache's workers may be another user's. */
    public static function openFolder(): string
    {
        $folder = TempDir::create();
        chmod($folder, 01777);

        return $folder;
    }
}
