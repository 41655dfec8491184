<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** nginx and FPM before a script that works for as long as its query says, behind the middleware or the guard. */
final class BusySite
{
    private const SCRIPT = __DIR__ . '/../Http/overloaded.php';

    public readonly Nginx $nginx;
    public readonly FpmPool $pool;
    public readonly string $dsn;

    /**
     * @param string $pool more directives for the pool
     * @param string $server more directives for nginx's server block
     * @param string $http more directives for its http block
     */
    public function __construct(
        array $rules,
        int $workers = 4,
        bool $isGuarded = false,
        ?string $dsn = null,
        string $pool = '',
        string $server = '',
        string $http = '',
    ) {
        Traffic::allowManySockets();
        $this->dsn = $dsn ?? Stores::dsn('shm');
        $file = TempDir::file('limits.json', json_encode($rules));
        $this->pool = new FpmPool(
            $isGuarded ? [] : ['DSN' => $this->dsn, 'RULES' => json_encode($rules)],
            $workers,
            ['opcache.enable' => '1', 'opcache.file_update_protection' => '0']
                + ($isGuarded ? ['ratelimiter.rules' => $file, 'ratelimiter.dsn' => "\"$this->dsn\""] : []),
            "listen.backlog = 4096\n$pool",
        );
        $this->nginx = new Nginx(self::SCRIPT, [$this->pool], Traffic::NGINX_CONFIG . $server, $http);
    }

    /**
     * A second pool of the same master, for the paths under `/other/`.
     *
     * @return array{pool: string, server: string} arguments for the constructor
     */
    public static function otherPool(int $workers): array
    {
        [$address, $script] = ['127.0.0.1:' . Port::free(), realpath(self::SCRIPT)];

        return [
            'pool' => "[other]\nlisten = $address\npm = static\npm.max_children = $workers\nclear_env = no",
            'server' => <<<CONF
                location /other/ {
                    fastcgi_pass $address;
                    fastcgi_param SCRIPT_FILENAME "$script";
                    fastcgi_param REQUEST_METHOD GET;
                    fastcgi_param REQUEST_URI \$request_uri;
                    fastcgi_param QUERY_STRING \$query_string;
                    fastcgi_param REMOTE_ADDR \$remote_addr;
                }
                CONF,
        ];
    }
}
