<?php

/** The extension's classes behind `Rules` and the middleware. Never load this file. */

namespace RateLimiter\Internal {
    use RateLimiter\Decision;
    use RateLimiter\Limit;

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
         *     dependsOn: list<'callable'|'client'|'concurrency'|'cost'|'header'|'input'|'param'|'query'|'refund'>
         * }>
         */
        public function outline(): array {}

        /**
         * What `Rules::limitsFor` gives. A null `$path` matches every rule.
         *
         * @param array<string, mixed> $input
         * @return array<string, Limit>
         */
        public function limits(
            string $method,
            ?string $path,
            string|int $client,
            ?string $plan,
            ?string $address,
            array $input,
            string $name,
            int $ipv6Prefix,
        ): array {}
    }

    /**
     * A middleware's rules and settings, checked.
     *
     * @internal
     */
    final class Matcher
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
        public function match(string $method, string $path, array $server, string $forwarded): ?Admission {}

        /**
         * The address that a request is counted against, and whether that is a trusted proxy's.
         *
         * @param array<array-key, mixed> $server
         * @return array{string, bool}
         */
        public function origin(array $server, string $forwarded): array {}
    }

    /**
     * One request's life at the limiter: `admit` before its work, and `finish` after.
     *
     * @internal
     */
    final class Admission
    {
        private function __construct() {}

        /**
         * For a caller with keys and limits of its own. Each limit counts as one of `refundCallables`.
         *
         * @param array<array-key, Limit|string> $limitsByKey
         */
        public static function ofLimits(array $limitsByKey, float $maxWait): Admission {}

        public function isByClient(): bool {}

        public function isByPlan(): bool {}

        /** Whether it has no questions, and leaves nothing to log or to finish. */
        public function isPlain(): bool {}

        public function isProxyWarningDue(): bool {}

        /**
         * A body field or a header comes with its name, a cookie or a query's field with PHP's spelling of its name
         * and its own, and a callable with the keys that lead to it.
         *
         * @return list<array{'size'|'input'|'header'|'cookie'|'query'|'callable', list<string>}>
         */
        public function questions(): array {}

        /**
         * Takes permits, charges, waits and tries shadows. Null admits the request with no limit charged.
         *
         * @param ?string $client `user:ID`, `key:API_KEY`, or null for the address
         * @param list<mixed> $answers one for each question
         */
        public function admit(\RateLimiter $limiter, ?string $client, ?string $plan, array $answers): ?Decision {}

        /** @return list<Decision> shadows that denied, and permits that were given in an outage */
        public function notices(\RateLimiter $limiter): array {}

        public function refusalStatus(Decision $denial): int {}

        /** The JSON body of a refusal, for a denial or for a cause in words. */
        public static function problem(int $status, Decision|string $cause, string $headers): string {}

        /** @return list<list<string>> the keys that lead to each */
        public function refundCallables(): array {}

        /**
         * Refunds, and releases the permits.
         *
         * @param ?int $status null if there is no response
         * @param list<bool> $refunds the answers of `refundCallables`
         */
        public function finish(\RateLimiter $limiter, ?Decision $decision, ?int $status, array $refunds): void {}

        /**
         * Admits and finishes a logged request, with no sleep.
         *
         * @return array<string, bool> whether each key denied it
         */
        public function replay(\RateLimiter $limiter, ?string $plan, int $status, ?string $query): array {}

        /** The key whose numbers the decision shows. */
        public static function decidingKey(Decision $decision): string {}
    }

    /**
     * One field of a body, found without decoding the others.
     *
     * @internal
     */
    final class Field
    {
        /** @param string $name such as `email`, or `login.email` or `login[email]` for a nested field */
        public function __construct(string $name) {}

        /** @return list<list<string>> the keys that lead to the field of that very name, and to the nested one */
        public function paths(): array {}

        /** @return list<string> */
        public function inJson(string $body): array {}

        /**
         * Each value that an app may find, as JSON or as a form. The last three arguments are php.ini's.
         *
         * @return ?list<string> null if a form nests the field too deeply
         */
        public function inBody(
            string $contentType,
            string $body,
            int $maxPairs,
            int $maxDepth,
            string $separators,
        ): ?array {}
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

    /** @internal */
    final class Guard
    {
        private function __construct() {}

        /** @throws \ValueError if the guard cannot use these rules */
        public static function check(string $json): void {}

        /** The store of a guard whose rules file has that absolute path. */
        public static function defaultDsn(string $path): string {}
    }
}
