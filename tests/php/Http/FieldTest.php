<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use PHPUnit\Framework\TestCase;
use Random\Engine\Mt19937;
use Random\Randomizer;
use RateLimiter\Internal\Field;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\TempDir;

/** Holds the extension's readers to PHP's own. */
final class FieldTest extends TestCase
{
    private const NAMES = ['a', 'a_b', 'a.b', 'a.0', 'a[1]', 'a.b.0', 'a.0.b', '0.a'];

    private Randomizer $random;

    protected function setUp(): void
    {
        $this->random = new Randomizer(new Mt19937(7));
    }

    public function testAFormIsReadAsParseStrReadsIt(): void
    {
        $pair = fn () => $this->pick(['a', 'a', 'a', '+a', '%61', 'A', '0', '']) . $this->some(3, fn () => $this->pick([
            '[b]', '[b]', '[]', '[]', '[0]', '[1]', '[01]', '[-2]', '[+]', '[%0b]', '[+b]', '%5Bb%5d', '[', ']', '[b',
            '.b', '+b', '_b', '%00', '%', '[a]', '[' . PHP_INT_MAX . ']',
        ])) . $this->pick(['=', '=', '=+%41%4=', '=%FF', '']) . $this->pick(['', ...range(1, 9)]);
        $found = 0;
        for ($round = 0; $round < 6_000; $round++) {
            $body = $this->some(6, $pair, '&');
            @parse_str($body, $parsed);
            foreach (self::NAMES as $name) {
                $expected = self::values($parsed, $name);
                self::assertSame($expected, self::inForm($name, $body), "$name in $body");
                $found += count($expected);
            }
        }
        self::assertGreaterThan(1_000, $found);
    }

    public function testAFormThatIsCutShortGivesWhatPostAndParseStrEachHold(): void
    {
        $server = Nginx::serve(TempDir::file('index.php', '<?php echo "<", $_POST["a"] ?? "", ">";'), workers: 1);
        $bodies = ["a=1\0x", "a=1&\0&a=2"];
        foreach (range(997, 1001) as $count) {
            array_push($bodies, 'a=1&' . str_repeat('x&', $count) . 'a=2', 'a=1&' . str_repeat('&', $count) . 'a=2');
        }
        foreach ($bodies as $index => $body) {
            $response = HttpClient::send(['url' => $server->url(), 'method' => 'POST', 'body' => $body]);
            preg_match('/<([^<]*)>$/', $response->body, $posted);
            @parse_str($body, $parsed);
            self::assertSame(array_unique([$posted[1], $parsed['a']]), self::inForm('a', $body), "body $index");
        }
        self::assertSame(['1;a=2', '2'], (new Field('a'))->inBody('', 'a=1;a=2', 1000, 64, '&;'));
    }

    public function testOnlyTheWantedFieldMayNotBeNestedTooDeeply(): void
    {
        $values = fn ($name, $depth) => (new Field('a.b'))
            ->inBody('', "a[b]=1&$name" . str_repeat('[c]', $depth) . '=2', 1000, 64, '&');

        self::assertSame([['1', '1'], null, ['1', '1']], [$values('a', 64), $values('a', 65), $values('x', 65)]);
    }

    public function testJsonIsReadAsJsonDecodeReadsIt(): void
    {
        $found = 0;
        for ($round = 0; $round < 6_000; $round++) {
            $body = $this->json(3);
            if ($round % 4 === 0) {
                $slip = $this->pick(['', '"', ',', '}', ' ', "\n", "\f", "\0", '0', '.', '-']);
                $body = substr_replace($body, $slip, $this->random->getInt(0, strlen($body)), $round % 8 / 4);
            }
            $parsed = json_decode($body, true, flags: JSON_BIGINT_AS_STRING | JSON_INVALID_UTF8_SUBSTITUTE);
            foreach (self::NAMES as $name) {
                $expected = self::values($parsed, $name);
                $values = array_values(array_unique((new Field($name))->inJson($body)));
                self::assertSame($expected, $values, "$name in $body");
                $found += count($expected);
            }
        }
        self::assertGreaterThan(1_000, $found);
    }

    public function testAnExtremeValueHidesNoField(): void
    {
        foreach (['1e999', '-0', str_repeat('[', 500) . str_repeat(']', 500)] as $odd) {
            $body = "{\"a\": $odd, \"x\": $odd, \"a\": {\"b\": \"Ann\"}}";
            self::assertSame('Ann', json_decode($body)->a->b);
            self::assertSame(['Ann'], (new Field('a.b'))->inJson($body), $odd);
        }
    }

    public function testALongNumberKeepsItsDigits(): void
    {
        self::assertSame(['123456789012345678901'], (new Field('a'))->inJson('{"a": 123456789012345678901}'));
    }

    private function json(int $depth): string
    {
        $inner = fn () => $this->json($depth - 1);
        $member = fn () => $this->pick(['"a"', '"a"', '"\u0061"', '"b"', '"A"', '"a.b"', '"0"', '""']) . ": {$inner()}";

        return match ($depth === 0 ? 0 : $this->random->getInt($depth === 3 ? 2 : 0, 4)) {
            0, 1 => $this->pick([
                '"x"', '"Y\\\\"', '"\"TRUE"', '"\u00c5\u0000"', "\"\xff\"", '7', '-7', '7.0', '1.5', '7E0',
                'true', 'false', 'null',
            ]),
            2 => "[{$this->some(3, $inner, ',')}]",
            default => " {{$this->some(4, $member, ',')}}",
        };
    }

    private static function inForm(string $name, string $body): array
    {
        return array_values(array_unique((new Field($name))->inBody('', $body, 1000, 64, '&')));
    }

    private static function values(mixed $parsed, string $name): array
    {
        $member = fn ($at, $key) => is_array($at) ? $at[$key] ?? null : null;
        $values = [$member($parsed, $name), array_reduce(preg_split('/[.[]/', rtrim($name, ']')), $member, $parsed)];
        $values = array_filter($values, fn ($value) => is_scalar($value) && !is_bool($value));

        return array_values(array_unique(array_map(strval(...), $values)));
    }

    private function some(int $most, \Closure $make, string $glue = ''): string
    {
        return implode($glue, array_map($make, array_fill(0, $this->random->getInt(0, $most), null)));
    }

    private function pick(array $choices): string
    {
        return (string) $choices[$this->random->getInt(0, count($choices) - 1)];
    }
}
