<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/**
 * PHP code in a process of its own, with the extension and the autoloader. The code has no opening tag, finds
 * its variables set, and may `return` anything that can be serialized. A warning in it is fatal.
 */
final class Script
{
    public const AUTOLOAD = __DIR__ . '/../../../php/dev/autoload.php';

    public readonly Process $process;
    private readonly string $folder;

    /**
     * @param array<string, mixed> $variables
     * @param array<string, string> $ini
     * @param list<string> $wrapper a command that runs PHP, such as `unshare`
     */
    public function __construct(string $code, array $variables = [], array $ini = [], array $wrapper = [])
    {
        $this->folder = dirname(TempDir::file('code.php', "<?php $code"));
        file_put_contents("$this->folder/variables", serialize($variables));
        $settings = [];
        foreach ($ini + ['display_errors' => 'stderr', 'log_errors' => '0'] as $name => $value) {
            array_push($settings, '-d', "$name=$value");
        }
        $this->process = new Process([...$wrapper, PHP_BINARY, ...$settings, __DIR__ . '/child.php', $this->folder]);
    }

    public static function run(string $code, array $variables = [], array $ini = []): mixed
    {
        return (new self($code, $variables, $ini))->result();
    }

    /**
     * Starts that many processes, lets them all go at once, and lists what each returned. Each has its number
     * in `$worker`.
     */
    public static function race(int $processes, string $code, array $variables = []): array
    {
        $scripts = [];
        for ($worker = 0; $worker < $processes; $worker++) {
            $scripts[] = new self("echo 'ready'; fgets(STDIN); $code", $variables + ['worker' => $worker]);
        }
        array_map(fn ($script) => $script->process->awaitOutput('ready'), $scripts);
        array_map(fn ($script) => $script->process->write("\n"), $scripts);

        return array_map(fn ($script) => $script->result(), $scripts);
    }

    /** A wrapper under which a child PHP has its usual extensions but not ours. */
    public static function withoutExtension(): array
    {
        return ['env', 'PHP_INI_SCAN_DIR=' . explode(':', getenv('PHP_INI_SCAN_DIR'))[0]];
    }

    /** Waits for the end, and gives what the code returned. Throws if it failed. */
    public function result(float $seconds = 120): mixed
    {
        $this->process->succeed($seconds);

        return unserialize(file_get_contents("$this->folder/result"));
    }
}
