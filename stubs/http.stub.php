<?php

/** The extension's classes behind `Rules` and the middleware. Never load this file. */

namespace RateLimiter\Internal {
    use RateLimiter\Decision;
    use RateLimiter\Limit;
    use RateLimiter\Permit;

    /**
     * Checked rules. Equal rules are compiled once in a process.
     *
     * @internal
     */
    final class RuleSet
    {
        private function __construct() {}

        /** @param array<array-key, mixed>|Limit|string $rules */
        public static function compile(array|Limit|string $rules): RuleSet {}

        /** @param ?int $version from `FileVersion::look`, under which `cached` then finds the rules */
        public static function fromJson(string $json, ?int $version): RuleSet {}

        public static function cached(?int $version): ?RuleSet {}

        /** @return ?array{rule: string, client: string} */
        public static function splitKey(string $key): ?array {}

        /**
         * Each rule's plans, and what it depends on beyond the method, the path and the address.
         *
         * @return list<array{
         *     rule: string, plans: list<string>,
         *     dependsOn: list<'callable'|'client'|'concurrency'|'cost'|'input'|'refund'>
         * }>
         */
        public function outline(): array {}

        /**
         * A request outside HTTP, as `Rules::limitsFor` describes it. A null `$path` matches every rule.
         *
         * @param array<string, mixed> $input
         */
        public function visit(
            string $method,
            ?string $path,
            string|int $client,
            ?string $plan = null,
            ?string $address = null,
            array $input = [],
            string $name = '',
            int $ipv6Prefix = 64,
        ): Visit {}
    }

    /**
     * A middleware's rules and settings, checked.
     *
     * @internal
     */
    final class Gate
    {
        /**
         * @param array<array-key, mixed>|RuleSet|Limit|string $rules
         * @param array<array-key, mixed>|string $trustedProxies
         * @param array<array-key, mixed>|string $exempt
         */
        public function __construct(
            mixed $rules,
            array|string $trustedProxies,
            string $forwardedHeader,
            int $ipv6Prefix,
            array|string $exempt,
            string $headers,
            string $name,
            float $maxWait,
        ) {}

        /**
         * Null if no rule applies or the request is exempt.
         *
         * @param array<array-key, mixed> $server
         */
        public function visit(string $method, string $path, array $server, string $forwarded): ?Visit {}
    }

    /**
     * One request: the rules that it matched, and what is known of its sender.
     *
     * @internal
     * @psalm-type Charge = array{
     *     kind: 'limit'|'shadow'|'permit', key: string, limit: ?Limit, cost: int, maxWait: ?float,
     *     refundStatuses: list<int>, refundCallable: ?list<string>
     * }
     */
    final class Visit
    {
        public const CLIENT = 1;
        public const PLAN = 2;
        public const EXTRAS = 4;
        public const PROXY_WARNING = 8;

        private function __construct() {}

        /** What the middleware must see to, as a sum of the constants. */
        public function needs(): int {}

        public function setUser(string $id): void {}

        public function setApiKey(string $key): void {}

        public function setPlan(?string $plan): void {}

        /**
         * A body field with its name, the body's size, or a callable with the keys that lead to it.
         *
         * @return list<array{'input'|'size'|'callable', list<string>}>
         */
        public function questions(): array {}

        /** @param list<mixed> $answers one for each question */
        public function answer(array $answers): void {}

        /** @return array<string, Limit> the enforced limits by key */
        public function limits(): array {}

        /** @return list<Charge> every bucket of every rule */
        public function charges(): array {}

        /** Charges the enforced limits, with their costs, queues and `onFailure`. Null if there are none. */
        public function consume(\RateLimiter $limiter): ?Decision {}

        /**
         * Asks for the permit at that index of `charges`.
         *
         * @return array{?Permit, Decision}
         */
        public function acquire(\RateLimiter $limiter, int $charge): array {}

        /** The key whose numbers the decision shows. */
        public static function decidingKey(Decision $decision): string {}

        /** Whether the body's size is a cost that its limit can never admit. */
        public function isTooLarge(Decision $decision): bool {}
    }

    /** @internal */
    final class FileVersion
    {
        private function __construct() {}

        /**
         * A number that changes with every edit, or null if it is too soon to tell, and the file's real path.
         *
         * @return array{?int, string}
         */
        public static function look(string $path): array {}

        /** Whether a process that shares this one's opcache has marked this version. */
        public static function isInOpcache(string $file, int $version): bool {}

        public static function markInOpcache(string $file, int $version): void {}
    }
}
