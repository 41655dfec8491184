<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Suite;

use RateLimiter\Bench\Ours;
use RateLimiter\Bench\PhpFile;
use RateLimiter\Bench\Result;
use RateLimiter\Bench\Role;
use RateLimiter\Bench\Routes;
use RateLimiter\Http\RateLimitMiddleware;
use RateLimiter\Rules;
use RateLimiter\Tests\Support\TempDir;

/** What a request builds before it decides. None of it touches a store. */
final class Setup extends Suite
{
    private const OPTIONS = [
        'prefix' => 'shop:',
        'timeout' => 0.1,
        'connect_timeout' => 0.5,
        'on_failure' => 'deny',
        'lease' => 0.05,
        'password' => 'secret',
    ];

    public function rows(): iterable
    {
        yield 'setup/new/small' => fn () => $this->measure(
            '`new RateLimiter`, one server',
            fn () => (bool) new \RateLimiter('redis://127.0.0.1'),
        );
        yield 'setup/new/large' => fn () => $this->measure(
            '`new RateLimiter`, three Cluster nodes and six options',
            fn () => (bool) new \RateLimiter('redis+cluster://127.0.0.1:1,127.0.0.1:2,127.0.0.1:3', self::OPTIONS),
        );
        foreach (['json' => 'JSON', 'php' => 'PHP'] as $extension => $format) {
            foreach ([5, 500] as $count) {
                yield "setup/file/$extension/$count" => fn () => $this->fromFile($extension, $format, $count);
            }
        }
        foreach ([5, 500] as $count) {
            yield "setup/computed/$count" => fn () => $this->computedRules($count);
        }
    }

    private function fromFile(string $extension, string $format, int $count): Result
    {
        $rules = Routes::ours($count, 240);
        $path = $extension === 'php' ? PhpFile::of($rules) : TempDir::file('rules.json', json_encode($rules));
        // A file that has only just been written is read again each time.
        usleep(200_000);

        return $this->measure(
            "`Rules::fromFile`, unchanged, $count rules in $format",
            fn () => (bool) Rules::fromFile($path),
        );
    }

    /** Each call gets an array that it has not seen, as each request's is. */
    private function computedRules(int $count): Result
    {
        $limiter = new \RateLimiter('memory://');

        return $this->measure(
            "`new RateLimitMiddleware`, $count rules computed at run time",
            fn ($rules) => (bool) new RateLimitMiddleware($limiter, $rules),
            fn () => Routes::ours($count, 240),
        );
    }

    private function measure(string $title, \Closure $call, ?\Closure $argument = null): Result
    {
        $side = (object) ['name' => Ours::NAME, 'role' => Role::Ours];
        $round = fn () => Verbs::timeCalls($title, array_map($argument, range(1, 300)), $call);

        return new Result($title, $this->contest->interleave([$side], $round));
    }
}
