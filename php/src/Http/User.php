<?php

declare(strict_types=1);

namespace RateLimiter\Http;

use Psr\Http\Message\ServerRequestInterface;

/**
 * Reads the request's `user` attribute, in the shapes that frameworks give it.
 *
 * @internal
 */
final class User
{
    /** Laravel's, Symfony's, an entity's and Mezzio's. */
    private const ID_METHODS = ['getAuthIdentifier', 'getUserIdentifier', 'getId', 'getIdentity'];

    public static function id(mixed $user): string
    {
        /** @var mixed $id */
        $id = \is_scalar($user) ? $user : self::member($user, 'id', self::ID_METHODS);
        // A UUID object is an id itself, whereas a model's text is its JSON.
        if ($id === null && $user instanceof \Stringable && !$user instanceof \ArrayAccess) {
            $id = $user;
        }
        $text = \is_int($id) || \is_string($id) || \is_float($id) || $id instanceof \Stringable ? (string) $id : '';

        return $text !== '' ? $text : throw new \ValueError(
            'The user (' . \get_debug_type($user) . ') has no id to limit by. '
            . 'Give it an "id" or a getId(), or leave the "user" attribute null for an anonymous request.',
        );
    }

    /** The callable's answer, or else the user's `subscription_tier`. */
    public static function plan(ServerRequestInterface $request, ?\Closure $callable): ?string
    {
        /** @var mixed $plan */
        $plan = $callable !== null
            ? $callable($request)
            : self::member($request->getAttribute('user'), 'subscription_tier', ['getSubscriptionTier']);

        return match (true) {
            $plan === null, $plan === false => null,
            \is_string($plan), \is_int($plan), $plan instanceof \Stringable => (string) $plan,
            $plan instanceof \BackedEnum => (string) $plan->value,
            $plan instanceof \UnitEnum => $plan->name,
            default => throw new \TypeError('A plan is text, an int, an enum or null, not ' . \get_debug_type($plan)),
        };
    }

    /**
     * @param list<string> $methods tried first
     * @mago-expect analysis:string-member-selector(2)
     */
    private static function member(mixed $user, string $name, array $methods): mixed
    {
        if (!\is_object($user)) {
            return \is_array($user) ? $user[$name] ?? null : null;
        }
        foreach ($methods as $method) {
            if (\method_exists($user, $method) && \is_callable([$user, $method])) {
                return $user->$method();
            }
        }

        return $user->$name ?? ($user instanceof \ArrayAccess ? $user[$name] ?? null : null);
    }
}
