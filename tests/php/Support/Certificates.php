<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** A private authority, and one certificate from it that serves both servers and clients. */
final class Certificates
{
    public readonly string $ca;
    public readonly string $caKey;
    public readonly string $cert;
    public readonly string $key;

    /** @param string $names what the certificate is valid for */
    public function __construct(string $names = 'IP:127.0.0.1')
    {
        $folder = TempDir::create();
        [$this->ca, $this->cert, $this->key] = ["$folder/ca.pem", "$folder/cert.pem", "$folder/key.pem"];
        $this->caKey = "$folder/ca.key";
        $create = ['openssl', 'req', '-x509', '-nodes', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256'];
        Process::run([...$create, '-subj', '/CN=' . basename($folder), '-keyout', $this->caKey, '-out', $this->ca]);
        Process::run([
            ...$create,
            ...['-subj', '/CN=redis', '-CA', $this->ca, '-CAkey', $this->caKey],
            ...['-addext', 'basicConstraints=CA:FALSE', '-addext', "subjectAltName=$names"],
            ...['-keyout', $this->key, '-out', $this->cert],
        ]);
    }

    /** Lines for redis.conf, under which that port speaks only TLS and wants a client certificate. */
    public function config(int $port): array
    {
        return [
            'port 0',
            "tls-port $port",
            "tls-ca-cert-file $this->ca",
            "tls-cert-file $this->cert",
            "tls-key-file $this->key",
            'tls-replication yes',
            'tls-cluster yes',
        ];
    }

    /** @param list<string> $config more lines for redis.conf */
    public function server(array $config = []): RedisServer
    {
        $port = Port::free();

        return new RedisServer([...$this->config($port), ...$config], port: $port);
    }

    /** The limiter's options for such a server. */
    public function options(): array
    {
        return ['tls_ca' => $this->ca, 'tls_cert' => $this->cert, 'tls_key' => $this->key];
    }
}
