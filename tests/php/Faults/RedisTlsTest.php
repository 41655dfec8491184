<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Faults;

use RateLimiter\Tests\Support\Certificates;
use RateLimiter\Tests\Support\RedisSentinel;
use RateLimiter\Tests\Support\RedisServer;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;

final class RedisTlsTest extends RedisFaultCase
{
    private Certificates $tls;

    protected function setUp(): void
    {
        parent::setUp();
        $this->tls = new Certificates();
    }

    public function testAServerThatIsNotTrustedIsRefused(): void
    {
        $dsn = self::dsn($server = $this->tls->server());

        $this->assertMisconfigured('tls_ca', $dsn);
        $this->assertMisconfigured('tls_ca', $dsn, ['tls_ca' => (new Certificates())->ca] + $this->tls->options());
        $this->assertMisconfigured('not valid for name', self::dsn($server, 'localhost'), $this->tls->options());
    }

    public function testTheSystemsAuthoritiesAreTheDefault(): void
    {
        $server = $this->tls->server(['tls-auth-clients no']);

        self::assertSame(4, Script::run(
            'putenv("SSL_CERT_FILE=$ca"); return (new RateLimiter($dsn))->consume("key", "5/hour")->remaining;',
            ['ca' => $this->tls->ca, 'dsn' => self::dsn($server) . '&on_failure=throw'],
        ));
    }

    public function testPhpsOwnAuthoritiesAreTrustedUnlessOthersAreGiven(): void
    {
        $dsn = self::dsn($server = $this->tls->server(['tls-auth-clients no'])) . '&on_failure=throw';
        $code = <<<'PHP'
            try {
                return (new RateLimiter($dsn))->peek('key', '5/hour')->remaining;
            } catch (RateLimiter\ConfigurationException) {
                return 'refused';
            }
            PHP;
        $run = fn (string $dsn, array $ini) => (new Script($code, ['dsn' => $dsn], $ini))->result();

        self::assertSame(5, $run($dsn, ['openssl.cafile' => $this->tls->ca]));
        self::assertSame(5, $run($dsn, ['openssl.capath' => dirname($this->tls->ca)]));
        self::assertSame('refused', $run($dsn, ['openssl.cafile' => $other = (new Certificates())->ca]));
        self::assertSame('refused', $run("$dsn&tls_ca=$other", ['openssl.cafile' => $this->tls->ca]));
    }

    public function testASelfSignedServerNeedsVerificationTurnedOff(): void
    {
        $selfSigned = ["tls-cert-file {$this->tls->ca}", "tls-key-file {$this->tls->caKey}", 'tls-auth-clients no'];
        foreach (['TLSv1.2', 'TLSv1.3'] as $version) {
            $dsn = self::dsn($server = $this->tls->server([...$selfSigned, "tls-protocols $version"]));

            self::assertAdmitted(4, (new \RateLimiter($dsn, ['tls_verify' => false]))->consume('key', '5/hour'));
            self::assertAdmitted(3, (new \RateLimiter("$dsn&ssl[verify_peer]=0"))->consume('key', '5/hour'));
            foreach ([true, null, '', 'ca'] as $verify) {
                $this->assertMisconfigured('tls_verify', $dsn, ['tls_verify' => $verify]);
            }
        }
    }

    public function testACertificateForAnotherNameIsTakenOnlyIfAskedFor(): void
    {
        $dsn = self::dsn($server = ($tls = new Certificates('DNS:redis.internal'))->server());
        $hit = fn (array $options) => (new \RateLimiter($dsn, $options + $tls->options()))->consume('key', '5/hour');

        self::assertAdmitted(4, $hit(['tls_verify' => 'ca']));
        self::assertAdmitted(3, $hit(['tls_name' => 'redis.internal', 'tls_ca' => dirname($tls->ca)]));
        $this->assertMisconfigured('not valid for name', $dsn, ['tls_name' => 'other.internal'] + $tls->options());
        $this->assertMisconfigured('tls_ca', "$dsn&tls_verify=ca", ['tls_ca' => $this->tls->ca] + $tls->options());
    }

    public function testAClientCertificateIsNeededAndUsedInBothVersions(): void
    {
        $combined = TempDir::file('both.pem', file_get_contents($this->tls->key) . file_get_contents($this->tls->cert));
        $trust = ['tls_ca' => $this->tls->ca];
        foreach (['TLSv1.2', 'TLSv1.3'] as $version) {
            $dsn = self::dsn($server = $this->tls->server(["tls-protocols $version"]));

            $this->assertMisconfigured('client certificate', $dsn, $trust);
            $this->assertMisconfigured('client certificate', $dsn, $trust + (new Certificates())->options());
            $limiter = new \RateLimiter($dsn, $trust + ['tls_cert' => $combined]);
            self::assertAdmitted(4, $limiter->consume('key', '5/hour'));
            $server->kill();
        }
    }

    public function testAFileThatCannotBeUsedIsNamedAndReadAgain(): void
    {
        $dsn = self::dsn($server = $this->tls->server());
        $file = TempDir::file('ca.pem', 'not PEM');
        foreach (['tls_ca', 'tls_cert', 'tls_key'] as $option) {
            $this->assertMisconfigured($option, $dsn, [$option => "$server->folder/missing"] + $this->tls->options());
            $this->assertMisconfigured($option, $dsn, [$option => $file] + $this->tls->options());
        }

        copy($this->tls->ca, $file);

        $limiter = new \RateLimiter($dsn, ['tls_ca' => $file] + $this->tls->options());
        self::assertAdmitted(4, $limiter->consume('key', '5/hour'));
    }

    public function testAnAnnouncedAddressMayShowTheCertificateOfTheDsnsHost(): void
    {
        $group = new RedisSentinel(tls: new Certificates('DNS:localhost'));
        $limiter = new \RateLimiter(str_replace('127.0.0.1', 'localhost', $group->dsn(self::PATIENT)));

        self::assertAdmitted(4, $limiter->consume('key', '5/hour'));
    }

    public function testAClosedConnectionCostsNothingAndASilentHandshakeEndsInTime(): void
    {
        $server = $this->tls->server();
        $limiter = new \RateLimiter(self::dsn($server), $this->tls->options() + self::BRISK);
        self::assertRecovers($limiter);
        $server->call('CLIENT', 'KILL', 'TYPE', 'normal');
        self::assertAdmitted(4, $limiter->consume('next', '5/hour'));

        $server->freeze();
        array_map(fn () => self::assertDegradesInTime($limiter), ['on the open connection', 'on a new one']);
        $server->thaw();

        self::assertRecovers($limiter);
    }

    private static function dsn(RedisServer $server, string $host = '127.0.0.1'): string
    {
        return Stores::withOptions("rediss://$host:$server->port", self::PATIENT);
    }
}
