<?php

declare(strict_types=1);

namespace RateLimiter\Console;

use RateLimiter\Limit;
use Symfony\Component\Console\Input\InputArgument;
use Symfony\Component\Console\Input\InputOption;

/**
 * A command on a key and a limit, or on a client's keys under a rules file.
 *
 * @internal
 */
abstract class KeyCommand extends Command
{
    /** The options that stand in for the request and the middleware's arguments. */
    private const RULES_OPTIONS = [
        'rule' => 'Only this rule, by name or pattern',
        'plan' => 'Only this plan\'s limits [default: every plan\'s]',
        'address' => 'The user\'s address, for buckets by ip',
        'name' => 'The middleware\'s name',
    ];

    protected function configure(): void
    {
        $this->addArgument('key', InputArgument::REQUIRED, 'A key; with --rules, a user, an address or key:API_KEY');
        $this->addArgument('limit', InputArgument::OPTIONAL, 'The limit as the app has it; none with --rules');
        $this->addOption('rules', null, InputOption::VALUE_REQUIRED, 'The middleware\'s rules file');
        foreach (self::RULES_OPTIONS as $name => $description) {
            $this->addOption($name, null, InputOption::VALUE_REQUIRED, $description);
        }
        $many = InputOption::VALUE_REQUIRED | InputOption::VALUE_IS_ARRAY;
        $this->addOption('input', null, $many, 'FIELD=VALUE, for buckets by a body field');
        $this->addOption('ipv6-prefix', null, InputOption::VALUE_REQUIRED, 'The middleware\'s ipv6Prefix', '64');
    }

    /**
     * @param bool $withShared whether to include the buckets that all clients share
     * @return list<Target>
     */
    protected static function targets(Arguments $given, Screen $screen, ?string $limit, bool $withShared): array
    {
        if ($given->has('rules') === ($limit !== null)) {
            throw new \ValueError('Give either a key and its limit, or a client and --rules');
        }
        if ($limit === null) {
            $client = new ClientKeys($given);
            $targets = $client->targets($withShared);
            \array_map($screen->note(...), $client->omissions());

            return $targets ?: throw new \ValueError('No rule has a limit of this client\'s own');
        }
        foreach ([...\array_keys(self::RULES_OPTIONS), 'input'] as $option) {
            if ($given->has($option)) {
                throw new \ValueError("--$option needs --rules");
            }
        }

        return [new Target((string) $given->text('key'), Limit::parse($limit))];
    }

    /** @param list<Target> $targets */
    protected static function confirm(Screen $screen, string $done, array $targets): Status
    {
        $rows = $keys = [];
        foreach ($targets as $target) {
            $keys[] = $target->toArray();
            $rows[] = [$done, $target->key, $target->limitWithPlans()];
        }
        $screen->show(['keys' => $keys], Screen::table($rows));

        return Status::Ok;
    }
}
