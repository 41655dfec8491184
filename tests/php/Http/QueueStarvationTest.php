<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\Attributes\TestWith;
use PHPUnit\Framework\TestCase;
use RateLimiter\Tests\Laravel\App;
use RateLimiter\Tests\Support\BusySite;
use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\Stores;
use RateLimiter\Tests\Support\Traffic;

final class QueueStarvationTest extends TestCase
{
    #[TestWith([false, 'shm'])]
    #[TestWith([false, 'redis'])]
    #[TestWith([true, 'shm'])]
    public function testTheLatestWaitersGiveWayToAnotherRequest(bool $isGuarded, string $store): void
    {
        $rules = ['/queue' => ['limit' => '1/second queue 5', 'maxWait' => 9]];
        $site = new BusySite($rules, 4, $isGuarded, Stores::dsn($store));
        $traffic = (new Traffic())->add('/other', 1, 0.5, 0.5)->add('/queue', 1, 1.9, 1.9);
        array_map(fn ($at) => $traffic->add('/queue', 1, $at, $at), [0, 0.05, 0.1, 0.15, 0.2]);
        [, $waiter, $second, , , $other, $later] = $arrivals = $traffic->send($site->nginx, 30);

        self::assertSame([200, 200, 200, 429, 429, 200, 200], array_column($arrivals, 'status'));
        self::assertLessThan($waiter->at + $waiter->seconds, $other->at + $other->seconds);
        // The last turn is free again. So is the one before it, if that was given up second.
        self::assertContains(round($later->at + $later->seconds - $second->at - $second->seconds), [1.0, 2.0]);
        ['allowed' => $allowed, 'denied' => $denied] = (new \RateLimiter($site->dsn))->stats();
        self::assertSame([4, 2], [$allowed, $denied]);
    }

    #[TestWith(['pm = ondemand'])]
    #[TestWith(["pm = dynamic\npm.start_servers = 2\npm.min_spare_servers = 1\npm.max_spare_servers = 3"])]
    public function testNobodyGivesWayWhileThePoolCanGrow(string $pool): void
    {
        $site = new BusySite(['/queue' => '10/second queue 10'], 50, true, pool: $pool);
        $arrivals = (new Traffic())->add('/queue', 9, 0, 0)->send($site->nginx, 30);

        self::assertSame(array_fill(0, 9, 200), array_column($arrivals, 'status'));
    }

    public function testAPoolThatHasGrownToItsCeilingIsNotStarved(): void
    {
        $site = new BusySite(['/queue' => ['limit' => '1/5s queue 5', 'maxWait' => 30]], 1, pool: 'pm = ondemand');
        $traffic = (new Traffic())->add('/queue', 1, 0, 0)->add('/queue', 1, 0.2, 0.2)->add('/other', 1, 0.4, 0.4);

        self::assertSame([200, 429, 200], array_column($traffic->send($site->nginx, 30), 'status'));
    }

    public function testLaravelsWaiterGivesWayToo(): void
    {
        $path = App::create(['ratelimiter' => ['dsn' => Stores::dsn('shm')]]);
        $pool = new FpmPool(['APP_PATH' => $path, 'APP_LIMIT' => '1'], 1, ['opcache.enable' => '1']);
        $nginx = new Nginx(App::FRONT_CONTROLLER, [$pool], Traffic::NGINX_CONFIG);
        HttpClient::send($nginx->url('/open'));
        $traffic = (new Traffic())->add('/queue', 1, 0, 0)->add('/queue', 1, 0.1, 0.1)->add('/open', 1, 0.2, 0.2);

        self::assertSame([200, 429, 200], array_column($traffic->send($nginx, 30), 'status'));
    }

    public function testWithWorkersToSpareTheWholeQueueWaits(): void
    {
        $site = new BusySite(['/queue' => ['limit' => '2/second queue 4', 'maxWait' => 9]], 12);
        $arrivals = (new Traffic())->add('/queue', 8, 0, 0)->add('/other', 20, 0.2, 1.5)->send($site->nginx, 30);
        $counts = array_count_values(array_column($arrivals, 'status'));

        self::assertSame([25, 3], [$counts[200], $counts[429]]);
    }
}
