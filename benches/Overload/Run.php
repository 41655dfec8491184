<?php

declare(strict_types=1);

namespace RateLimiter\Bench\Overload;

use RateLimiter\Tests\Support\BusySite;
use RateLimiter\Tests\Support\Traffic;

/** One load on new servers. */
final class Run
{
    /** A request counts as served if it is answered within these seconds. */
    private const PATIENCE = 2;

    private function __construct(
        public readonly Pool $pool,
        public readonly Defence $defence,
        public readonly Load $load,
    ) {
    }

    /** @return list<self> */
    public static function all(): array
    {
        $targets = [Load::times(3), Load::times(10), Load::oneClient(), Load::times(0.8), Load::burst()];
        $lighter = [Load::times(0.5), Load::times(1.5)];
        $plan = [
            [Pool::Static, Defence::Priority, [...$targets, Load::slowed(), Load::twoPools(), ...$lighter]],
            [Pool::Dynamic, Defence::Priority, $targets],
            [Pool::OnDemand, Defence::Priority, $targets],
            [Pool::Computing, Defence::Priority, $targets],
            [Pool::Static, Defence::None, [...array_slice($targets, 0, 4), ...$lighter]],
            [Pool::Static, Defence::LimitReq, [...$targets, Load::slowed()]],
            [Pool::Static, Defence::LimitConn, [...$targets, Load::slowed()]],
        ];
        $runs = [];
        foreach ($plan as [$pool, $defence, $loads]) {
            array_push($runs, ...array_map(fn ($load) => new self($pool, $defence, $load), $loads));
        }

        return $runs;
    }

    public function name(): string
    {
        return "{$this->defence->value}/{$this->pool->value}/{$this->load->name}";
    }

    public function measure(): Outcome
    {
        $other = $this->load->hasOtherPool ? BusySite::otherPool($this->pool->workers()) : null;
        $site = $this->defence->site($this->pool, $other ?? ['pool' => '', 'server' => '']);
        $path = "/high?{$this->pool->query($this->load->slowness)}";
        $idle = (new Traffic())->add($path, 1, 0, 0)->send($site->nginx, self::PATIENCE)[0];
        if ($idle->status !== 200) {
            throw new \RuntimeException("{$this->name()} answered $idle->status when idle\n{$site->pool->log()}");
        }

        return new Outcome($this, $this->load->traffic($this->pool)->send($site->nginx, self::PATIENCE));
    }
}
