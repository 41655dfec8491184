<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Console;

use PHPUnit\Framework\Attributes\DataProviderExternal;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

/** A real nginx logs requests that the real middleware decides, and the replay must come to the same denials. */
final class ReplayNginxTest extends TestCase
{
    private const RULES = [
        'POST /login' => ['by' => 'ip', 'limit' => '2/hour', 'refundWhen' => [200]],
        'GET /api/*' => '3/hour',
        '/café' => '1/hour',
        '/health' => null,
        'default' => '2/hour',
    ];

    private const APP = <<<'PHP'
        <?php
        require getenv('AUTOLOAD');
        $request = new Nyholm\Psr7\ServerRequest(
            $_SERVER['REQUEST_METHOD'],
            (new Nyholm\Psr7\Uri())->withPath(explode('?', $_SERVER['REQUEST_URI'])[0]),
            serverParams: $_SERVER,
        );
        $handler = new class implements Psr\Http\Server\RequestHandlerInterface {
            public function handle($request): Psr\Http\Message\ResponseInterface
            {
                return new Nyholm\Psr7\Response(isset($_GET['wrong']) ? 401 : 200);
            }
        };
        $rules = RateLimiter\Rules::fromFile(getenv('RULES'));
        $middleware = new RateLimiter\Http\RateLimitMiddleware(new RateLimiter(getenv('DSN')), $rules);
        http_response_code($middleware->process($request, $handler)->getStatusCode());
        PHP;

    #[DataProviderExternal(Stores::class, 'real')]
    public function testDeniesWhatTheMiddlewareDenied(string $store): void
    {
        $rules = Run::rules(self::RULES);
        $pool = new FpmPool(['AUTOLOAD' => Script::AUTOLOAD, 'RULES' => $rules, 'DSN' => Stores::dsn($store)], 1);
        // The header gives nginx clients that loopback cannot have.
        $config = 'set_real_ip_from 127.0.0.1; real_ip_header X-Real-IP;';
        $nginx = new Nginx(TempDir::file('index.php', self::APP), [$pool], $config);
        $requests = [
            ...array_fill(0, 3, ['192.0.2.1', 'POST /login HTTP/1.1']),
            ...array_fill(0, 3, ['192.0.2.1', 'POST /login?wrong HTTP/1.1']),
            ['2001:db8::1', 'GET /api/a HTTP/1.1'],
            ['2001:db8::2', 'HEAD //api//b/ HTTP/1.0'],
            ['2001:db8::3', 'GET /%61pi?q="x"\\ HTTP/1.1'],
            ['2001:db8::4', 'GET http://localhost/api/c HTTP/1.1'],
            ['2001:db8::5', 'GET   /index.php/api   HTTP/1.1'],
            ['2001:db8:0:1::1', 'GET /api HTTP/1.1'],
            ['192.0.2.2', 'GET /café HTTP/1.1'],
            ['::ffff:192.0.2.2', 'GET /caf%C3%A9 HTTP/1.1'],
            ...array_fill(0, 3, ['192.0.2.3', 'GET /health HTTP/1.1']),
            ...array_fill(0, 3, ['192.0.2.3', 'M-SEARCH /"a\\b" HTTP/1.1']),
            ['192.0.2.4', "\x16\x03\x01\x02\x00\x01"],
            ['192.0.2.4', 'OPTIONS * HTTP/1.1'],
        ];
        $denied = 0;
        foreach ($requests as [$address, $line]) {
            $denied += (int) str_starts_with(self::send($nginx, $address, $line), 'HTTP/1.1 429');
        }
        $lines = Wait::until(fn () => count($log = file($nginx->accessLog)) === count($requests) ? $log : [], 'a log');

        // As when a buffered worker writes late: the last request's second is the earliest.
        $earlier = '[' . date('d/M/Y:H:i:s O', time() - 600) . '] "';
        $lines[19] = preg_replace('/\[[^][]+\] "/', $earlier, $lines[19]);
        $report = (new Run(['replay', '-', '--rules', $rules, '--json'], input: gzencode(implode($lines))))->json();

        self::assertSame([5, 5], [$denied, $report['denied']]);
        self::assertSame([20, 2, 0], [$report['requests'], $report['without_request'], $report['unreadable']]);
        self::assertSame(
            [[1, 'from:192.0.2.1'], [2, 'ip:2001:db8::/64'], [1, 'ip:192.0.2.2'], [1, 'ip:192.0.2.3']],
            array_map(fn ($rule) => [$rule['denied'], $rule['top'][0]['client']], $report['rules']),
        );
    }

    private static function send(Nginx $nginx, string $address, string $requestLine): string
    {
        $socket = stream_socket_client("tcp://127.0.0.1:$nginx->port");
        fwrite($socket, implode("\r\n", [
            $requestLine,
            'Host: localhost',
            'Connection: close',
            "X-Real-IP: $address",
            'Authorization: Basic ' . base64_encode('ann [x] "GET /" 200 1:'),
            'User-Agent: "odd" \\ agent',
            "\r\n",
        ]));

        return stream_get_contents($socket);
    }
}
