<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** A child process. It and its own children end when this object is dropped, or when PHP ends in any way. */
final class Process
{
    private static ?\WeakMap $all = null;

    public readonly int $pid;
    private readonly int $parent;
    private readonly string $folder;
    private $handle;
    private $input;
    private ?int $exitCode = null;
    private bool $stopped = false;

    /**
     * @param list<string> $command
     * @param array<string, string> $env added to this process's environment
     * @param string $orphanSignal what it gets if PHP is killed; TERM lets a server stop its workers
     */
    public function __construct(
        private readonly array $command,
        array $env = [],
        ?string $cwd = null,
        string $orphanSignal = 'KILL',
    ) {
        $this->folder = TempDir::create();
        $this->handle = proc_open(
            ['setsid', 'setpriv', '--pdeathsig', $orphanSignal, ...$command],
            [['pipe', 'r'], ['file', "$this->folder/out", 'a'], ['file', "$this->folder/err", 'a']],
            $pipes,
            $cwd,
            $env + getenv(),
        );
        $this->input = $pipes[0];
        $this->pid = $this->poll()['pid'];
        $this->parent = getmypid();
        self::$all ??= new \WeakMap();
        self::$all[$this] = true;
    }

    public function __destruct()
    {
        $this->stop();
    }

    /** Runs a command to its end and returns its output. Throws if it fails. */
    public static function run(array $command, array $env = [], ?string $cwd = null, float $seconds = 120): string
    {
        return (new self($command, $env, $cwd))->succeed($seconds)->output();
    }

    /** The path of a program. Servers are in sbin, which an ordinary user's PATH lacks. */
    public static function find(string $name): ?string
    {
        foreach ([...explode(':', getenv('PATH')), '/usr/sbin', '/usr/local/sbin'] as $folder) {
            if (is_executable("$folder/$name")) {
                return "$folder/$name";
            }
        }

        return null;
    }

    public static function stopAll(): void
    {
        foreach (self::$all ?? [] as $process => $_) {
            $process->stop();
        }
    }

    public function write(string $text): void
    {
        fwrite($this->input, $text);
    }

    public function output(): string
    {
        return file_get_contents("$this->folder/out");
    }

    public function errors(): string
    {
        return file_get_contents("$this->folder/err");
    }

    public function isRunning(): bool
    {
        return $this->exitCode === null && $this->poll()['running'];
    }

    public function signal(int $signal): void
    {
        if ($this->isRunning()) {
            posix_kill($this->pid, $signal);
        }
    }

    /** Sends SIGSTOP, and returns once it has taken effect. */
    public function freeze(): void
    {
        $this->signal(SIGSTOP);
        $this->await(fn () => str_contains(file_get_contents("/proc/$this->pid/stat"), ') T '), 'it to stop');
    }

    /** Waits for a condition, and throws if the process ends without meeting it. */
    public function await(callable $condition, string $what): void
    {
        Wait::until(function () use ($condition, $what) {
            $wasRunning = $this->isRunning();

            return $condition() || ($wasRunning ? false : throw $this->failure("ended before $what"));
        }, "{$this->command[0]}: $what");
    }

    public function awaitOutput(string $text): void
    {
        $this->await(fn () => str_contains($this->output(), $text), "the output '$text'");
    }

    /** Closes its input and waits for the exit code, which is 128 plus the signal if one ended it. */
    public function wait(float $seconds = 120): int
    {
        if (is_resource($this->input)) {
            fclose($this->input);
        }
        Wait::until(fn () => !$this->isRunning(), "{$this->command[0]} to end", $seconds);

        return $this->exitCode;
    }

    /** As `wait`, but throws unless the exit code is 0. */
    public function succeed(float $seconds = 120): self
    {
        return $this->wait($seconds) === 0 ? $this : throw $this->failure("ended with $this->exitCode");
    }

    /** Kills it and its children. A forked copy of this object does nothing. */
    public function stop(): void
    {
        if (!$this->stopped && getmypid() === $this->parent) {
            $this->stopped = true;
            $this->signal(SIGKILL);
            posix_kill(-$this->pid, SIGKILL);
            $this->wait();
        }
    }

    private function poll(): array
    {
        $status = proc_get_status($this->handle);
        if (!$status['running']) {
            $this->exitCode = $status['signaled'] ? 128 + $status['termsig'] : $status['exitcode'];
            // Its number is free for reuse unless children of its own still hold the group.
            $this->stopped = $this->stopped || !posix_kill(-$status['pid'], 0);
        }

        return $status;
    }

    private function failure(string $what): \RuntimeException
    {
        return new \RuntimeException(implode(' ', $this->command) . " $what\n" . $this->output() . $this->errors());
    }
}
