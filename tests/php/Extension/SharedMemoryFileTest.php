<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

use PHPUnit\Framework\Attributes\DataProvider;
use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Support\Process;
use RateLimiter\Tests\Support\Script;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\TempDir;
use RateLimiter\Tests\Support\Wait;

/** Shared memory whose file is damaged, missing or not the user's own. */
final class SharedMemoryFileTest extends TestCase
{
    private const NOBODY = 65534;

    private string $shmDir;
    private string $dsn;
    private string $folder;
    private string $file;

    protected function setUp(): void
    {
        $this->shmDir = TempDir::create();
        $this->dsn = Stores::dsn('shm', ['shm_dir' => $this->shmDir, 'timeout' => 10]);
        $this->folder = "$this->shmDir/ratelimiter-" . posix_geteuid();
        $this->file = "$this->folder/test.v2";
    }

    public static function damage(): iterable
    {
        yield 'emptied' => [fn (string $bytes) => ''];
        yield 'cut in the header' => [fn (string $bytes) => substr($bytes, 0, 20)];
        yield 'cut in half' => [fn (string $bytes) => substr($bytes, 0, intdiv(strlen($bytes), 2))];
        yield 'zeroed' => [fn (string $bytes) => str_repeat("\0", strlen($bytes))];
        yield 'noise' => [fn (string $bytes) => self::noise(strlen($bytes))];
        yield 'noise after the first page' => [
            fn (string $bytes) => substr($bytes, 0, 4096) . self::noise(strlen($bytes) - 4096),
        ];
    }

    #[DataProvider('damage')]
    public function testADamagedFileIsReplacedOnceByRacingWorkers(callable $damage): void
    {
        $this->consumeElsewhere();
        file_put_contents($this->file, $damage(file_get_contents($this->file)));

        $admitted = Script::race(8, <<<'PHP'
            $limiter = new RateLimiter($dsn);
            return count(array_filter(range(1, 20), fn () => $limiter->consume('fresh', '50/hour')->allowed));
            PHP, ['dsn' => $this->dsn]);

        self::assertSame(50, array_sum($admitted));
    }

    #[TestWith(['file'])]
    #[TestWith(['folder'])]
    public function testARunningWorkerJoinsTheNewFileAfterADeletion(string $what): void
    {
        $limiter = new \RateLimiter($this->dsn);
        $limiter->consume('k', '10/hour', 5);
        Process::run(['rm', '-r', $this->$what]);

        self::assertSame(9, $this->consumeElsewhere());
        Wait::until(fn () => $limiter->peek('k', '10/hour')->remaining === 9, 'the worker to join', 10);
    }

    public function testAnotherSizeDoesNotSplitOrDropTheCounters(): void
    {
        $this->consumeElsewhere();

        self::assertSame(8, $this->consumeElsewhere("$this->dsn&size=4M"));
        self::assertSame(7, $this->consumeElsewhere());
    }

    public function testAPathNamesItsFile(): void
    {
        $this->consumeElsewhere("shm://$this->shmDir/app?size=1M");

        self::assertSame(0600, fileperms("$this->shmDir/app.v2") & 0777);
    }

    #[TestWith(['a report'])]
    #[TestWith(['ratel'])]
    public function testAFileThatHoldsSomethingElseIsLeftAlone(string $content): void
    {
        file_put_contents("$this->shmDir/app.v2", $content);
        chmod("$this->shmDir/app.v2", 0600);

        $this->assertRefused('something else', "shm://$this->shmDir/app");
        self::assertSame($content, file_get_contents("$this->shmDir/app.v2"));
    }

    public function testSoIsOneWithTheNameOfAnOlderFormat(): void
    {
        file_put_contents("$this->shmDir/app.v1", $content = self::noise(2 << 20));
        chmod("$this->shmDir/app.v1", 0600);

        self::assertSame(9, $this->consumeElsewhere("shm://$this->shmDir/app"));
        self::assertSame(md5($content), md5_file("$this->shmDir/app.v1"));
    }

    public function testAPathThatAScriptGivesObeysOpenBasedir(): void
    {
        [$inside, $outside] = [TempDir::create(), $this->shmDir];
        symlink($outside, "$inside/link");
        $refused = [
            "shm://$outside/data",
            "shm://$inside/link/data",
            "shm://$inside/../" . basename($outside) . '/data',
            "shm://data?shm_dir=$outside",
            "redis://localhost?shm_dir=$outside",
            "rediss://localhost?tls_ca=$outside/ca.pem",
            "rediss://localhost?tls_cert=$inside/cert.pem&tls_key=$outside/key.pem",
        ];
        $allowed = ["shm://$inside/data", "shm://data?shm_dir=$inside", 'shm://data', "memory://?shm_dir=$outside"];

        $outcomes = Script::run(<<<'PHP'
            array_map(fn ($dsn) => new RateLimiter($dsn), $dsns);
            ini_set('open_basedir', "$inside/:" . __DIR__);
            return array_map(function ($dsn) {
                try {
                    return (bool) new RateLimiter($dsn);
                } catch (RateLimiter\ConfigurationException $refusal) {
                    return strstr($refusal->getMessage(), 'outside PHP');
                }
            }, $dsns);
            PHP, ['dsns' => [...$refused, ...$allowed], 'inside' => $inside]);

        self::assertSame([...array_fill(0, 7, "outside PHP's open_basedir"), true, true, true, true], $outcomes);
        self::assertSame([], glob("$outside/*"));
    }

    public function testTheFileIsPrivateWhateverTheUmask(): void
    {
        Script::run('umask(0); (new RateLimiter($dsn))->consume("k", "1/hour");', ['dsn' => $this->dsn]);

        self::assertSame([0700, 0600], [fileperms($this->folder) & 0777, fileperms($this->file) & 0777]);
    }

    public function testALinkInPlaceOfTheFileIsNotFollowed(): void
    {
        $target = TempDir::file('precious', 'untouched');
        mkdir($this->folder, 0700);
        symlink($target, $this->file);

        $this->assertRefused('link');
        self::assertSame('untouched', file_get_contents($target));
    }

    public function testALinkInPlaceOfTheFolderIsNotFollowed(): void
    {
        $target = TempDir::create();
        chmod($target, 0700);
        symlink($target, $this->folder);

        $this->assertRefused('link');
        self::assertSame([], glob("$target/*"));
    }

    public function testAnotherUsersFolderIsNotUsed(): void
    {
        mkdir($this->folder, 0700);
        self::giveAway($this->folder);

        $this->assertRefused('another user');
        self::assertSame(9, $this->consumeElsewhere(Stores::dsn('redis', ['shm_dir' => $this->shmDir])));
        self::assertSame([], glob("$this->folder/*"));
    }

    public function testAnotherUsersFileIsNotUsed(): void
    {
        $dsn = "shm://$this->shmDir/app?size=1M";
        $this->consumeElsewhere($dsn);
        self::giveAway("$this->shmDir/app.v2");
        $planted = md5_file("$this->shmDir/app.v2");

        $this->assertRefused('another user', $dsn);
        self::assertSame($planted, md5_file("$this->shmDir/app.v2"));
    }

    public function testAProcessThatChangesUserMovesToThatUsersFolder(): void
    {
        self::giveAway($this->shmDir);
        chmod(dirname($this->shmDir), 0755);

        Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            posix_seteuid(65534);
            $limiter->consume('k', '10/hour');
            posix_seteuid(0);
            PHP, ['dsn' => $this->dsn]);

        self::assertSame(["$this->shmDir/ratelimiter-65534"], glob("$this->shmDir/*"));
    }

    public function testNoiseBehindAGoodHeaderTakesNoRoomFromRealCounters(): void
    {
        $dsn = "shm://$this->shmDir/app?size=4M";
        $this->consumeElsewhere($dsn);
        $file = "$this->shmDir/app.v2";
        file_put_contents($file, file_get_contents($file, length: 4096) . self::noise(filesize($file) - 4096));

        $kept = Script::run(<<<'PHP'
            $limiter = new RateLimiter($dsn);
            $limiter->consumeEach(range(1, 12000), '10/hour');
            return array_count_values(array_column($limiter->consumeEach(range(1, 12000), '10/hour'), 'remaining'));
            PHP, ['dsn' => $dsn]);

        self::assertSame([8 => 12000], $kept);
    }

    public function testAFileThatIsDamagedWhileInUseGoesOnLimiting(): void
    {
        $limiter = new \RateLimiter($this->dsn);
        $limiter->consume('k', '10/hour');
        $file = fopen($this->file, 'r+');
        fseek($file, 4096);
        fwrite($file, self::noise(fstat($file)['size'] - 4096));

        $admitted = fn ($key) => count(array_filter(range(1, 5), fn () => $limiter->consume($key, '3/hour')->allowed));
        self::assertSame([3 => 200], array_count_values(array_map($admitted, range(1, 200))));
    }

    /** What remains of `10/hour` after a hit from a new process. */
    private function consumeElsewhere(?string $dsn = null): int
    {
        $code = 'return (new RateLimiter($dsn))->consume("k", "10/hour")->remaining;';

        return Script::run($code, ['dsn' => $dsn ?? $this->dsn]);
    }

    private function assertRefused(string $why, ?string $dsn = null): void
    {
        $message = Script::run(<<<'PHP'
            try {
                (new RateLimiter($dsn))->consume('k', '10/hour');
            } catch (RateLimiter\ConfigurationException $refusal) {
                return $refusal->getMessage();
            }
            PHP, ['dsn' => $dsn ?? $this->dsn]);

        self::assertMatchesRegularExpression("~$this->shmDir.*$why~", $message);
    }

    private static function giveAway(string $path): void
    {
        if (!@chown($path, self::NOBODY)) {
            self::markTestSkipped('Only root can make a file that another user owns.');
        }
    }

    private static function noise(int $length): string
    {
        return (new \Random\Randomizer(new \Random\Engine\Mt19937(1)))->getBytes($length);
    }
}
