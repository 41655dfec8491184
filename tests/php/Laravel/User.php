<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Laravel;

use Illuminate\Foundation\Auth\User as Authenticatable;

/** A model whose key is not called `id`. Those from 100 up are on the pro plan. */
final class User extends Authenticatable
{
    protected $primaryKey = 'number';

    public static function withId(?string $id): ?self
    {
        return $id === null ? null : (new self())->forceFill([
            'number' => (int) $id,
            'rate_limit' => 3,
            'subscription_tier' => $id >= 100 ? 'pro' : 'free',
        ]);
    }
}
