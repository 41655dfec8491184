<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use RateLimiter\Rules;
use RateLimiter\Tests\Support\FpmPool;
use RateLimiter\Tests\Support\HttpClient;
use RateLimiter\Tests\Support\Nginx;
use RateLimiter\Tests\Support\TempDir;

final class RulesTest extends HttpTestCase
{
    public function testLimitsForGivesTheMiddlewaresKeys(): void
    {
        $rules = new Rules(['/a' => ['by' => ['client', 'ip+input:to'], 'limit' => '1/hour'], '/free' => null]);
        $request = self::post('/a', ['to' => 'Ann'], '2001:db8::1')->withAttribute('user', 42);
        $middleware = $this->middleware($rules, name: 'v2');
        $limits = $rules->limitsFor('POST', '/a?x=1', 42, address: '2001:db8::2', input: ['to' => 'ann'], name: 'v2');

        self::assertSame(
            ['v2@/a|user:42', 'v2@/a|from:2001:db8::/64+input:to=' . self::hashOf('ann')],
            array_keys($limits),
        );
        self::assertTrue($this->limiter->consumeAll($limits)->allowed);
        self::assertSame([429], self::statuses($middleware, [$request]));
        array_map($this->limiter->reset(...), array_keys($limits), $limits);
        self::assertSame([200], self::statuses($middleware, [$request]));
        self::assertSame([], $rules->limitsFor('GET', '/free', 42));
    }

    public function testNamingAClient(): void
    {
        $rules = new Rules(['/' => ['by' => ['client', 'ip'], 'limit' => '1/hour'], '/*' => fn () => '1/hour']);
        $clients = fn ($client) => array_map(
            fn ($key) => Rules::splitKey($key)['client'],
            array_keys($rules->limitsFor('GET', '/', $client)),
        );

        self::assertSame(['user:42'], $clients('42'));
        self::assertSame(['user:192.0.2.1'], $clients('user:192.0.2.1'));
        self::assertSame(['key:#' . self::hashOf('secret')], $clients('key:secret'));
        self::assertSame(['ip:192.0.2.1', 'from:192.0.2.1'], $clients('192.0.2.1'));
        self::assertSame($clients('192.0.2.1'), $clients('ip:::ffff:192.0.2.1'));
        foreach (['ann', '0b9e6c1a-7f3d-4c1e-9a55-3f0c2d8e4b17', 'tenant:7'] as $id) {
            foreach ([$id, ['id' => $id], (object) ['id' => $id], new \SplFileInfo($id)] as $user) {
                self::assertSame(["user:$id"], $clients($user));
            }
        }
        self::assertSame(['user:#' . self::hashOf('ann@example.com')], $clients('ann@example.com'));
        foreach (['', 'user:', 'key:', 'ip:nowhere'] as $unclear) {
            self::assertThrows(\ValueError::class, '"user:ID"', fn () => $clients($unclear));
        }
        self::assertNull(Rules::splitKey('user:42'));
    }

    public function testAChangedArrayIsNeverStale(): void
    {
        foreach ([1, 500] as $size) {
            $rules = self::manyRules($size);
            for ($count = 1; $count < 300; $count++) {
                $rules['/0'] = "$count/minute";
                self::assertSame("$count/minute", self::limitOf(new Rules($rules)));
            }
            unset($rules['/0']);
            self::assertSame('', self::limitOf(new Rules($rules)));
            $rules['/0'] = ['limit' => &$limit];
            foreach (['1/hour', '2/hour'] as $limit) {
                self::assertSame($limit, self::limitOf(new Rules($rules)));
            }
        }
    }

    public function testEachInstanceCallsItsOwnClosures(): void
    {
        $closedOver = fn ($limit) => $this->middleware(['/' => fn () => $limit]);
        [$open, $closed] = [$closedOver('9/hour'), $closedOver('0/hour')];

        self::assertSame([1, 0], [self::admitted($open, '/', 1), self::admitted($closed, '/', 1)]);
    }

    public function testAFileAsAnyEditorSavesIt(): void
    {
        $json = "{\r\n\t\"/0\": \"5/minute\",\r\n\t\"/café\": null\r\n}\r\n";
        $php = "<?php\r\nreturn ['/0' => '5/minute'];\r\n?>\r\n\r\n";
        $utf16 = fn ($order) => mb_convert_encoding("\u{feff}$json", "UTF-16$order", 'UTF-8');
        $this->expectOutputString('');

        foreach ([$json, "\u{feff}$json", $utf16('LE'), $utf16('BE')] as $content) {
            $rules = Rules::fromFile(TempDir::file('rules.json', $content));
            self::assertSame('5/minute', self::limitOf($rules));
        }
        self::assertSame('5/minute', self::limitOf(Rules::fromFile(TempDir::file('RULES.PHP', "\u{feff}$php"))));
    }

    public function testAFileMayHaveCommentsAndTrailingCommas(): void
    {
        $rules = Rules::fromFile(TempDir::file('a.json', <<<'JSON'
            // Zoë's "limits"
            {
                "/a/*": {"limit": ["1/s", /* "5/m", */ "9/h",], "name": "a // b,}"}, # per client
                // "/a/b": null,
            }
            JSON));

        $limits = array_map(strval(...), $rules->limitsFor('GET', '/a/b', 1));
        self::assertSame(['a // b,}|user:1' => '1/second; 9/hour'], $limits);
    }

    public function testAFilesMistakeNamesTheFileAndTheCause(): void
    {
        foreach (
            [
                ['a.json', '{"/a": {"limt": "1/s"}}', 'rule "/a": unknown option "limt"'],
                ['a.json', "/* A\nB */ {\n\"/a\": NaN}", 'invalid JSON: expected value at line 3'],
                ['a.json', '{"/a": "1/s" /* , "/b": "1/s"}', 'invalid JSON'],
                ['a.json', '{/a: "1/s"}', 'invalid JSON: key must be a string at line 1'],
                ['a.json', '“1/s”', 'invalid JSON: expected value at line 1 column 1, in "“1/s”"; JSON takes only'],
                ['a.json', '{"/a": "1/s", "/a": "9/s"}', 'invalid JSON: the key "/a" is given twice'],
                ['a.json', "{\"/caf\xe9\": null}", 'the text is not valid UTF-8'],
                ['a.json', '// Us', 'the file is empty'],
                ['a.json', '', 'the file is empty'],
                ['a.json', str_repeat('[', 100_000), 'invalid JSON: recursion limit'],
                ['a.php', "<?php\nreturn [", 'line 2: '],
                ['a.php', '<?php $rules = [];', 'the file must start with <?php and return the rules'],
                ['a.php', '<?php return ["/a" => 5];', 'rule "/a": 5 has no period'],
            ] as [$name, $content, $cause]
        ) {
            $path = TempDir::file($name, $content);
            self::assertThrows(\ValueError::class, "$path: $cause", fn () => Rules::fromFile($path));
        }
        foreach (["$path.json", "$path.php", dirname($path), "a\0b", ''] as $path) {
            self::assertThrows(\ValueError::class, 'no such readable file', fn () => Rules::fromFile($path));
        }
    }

    public function testAnEditKeepsUsage(): void
    {
        $path = TempDir::file('rules.json', '{"/": "2/hour"}');
        self::assertSame(2, self::admitted($this->middleware(Rules::fromFile($path)), '/', 9));
        file_put_contents($path, '{"/": "5/hour"}');
        self::assertSame(3, self::admitted($this->middleware(Rules::fromFile($path)), '/', 9));
    }

    public function testEveryWorkerSeesAnEditAtOnceUnderOpcache(): void
    {
        $folder = TempDir::create();
        $server = self::serve('$rules = RateLimiter\Rules::fromFile($_GET["file"]);');
        $contents = [
            'json' => fn ($rules) => json_encode($rules),
            'php' => fn ($rules) => '<?php is_dir(__DIR__) or exit; return ' . var_export($rules, true) . ';',
        ];
        foreach ($contents as $type => $content) {
            $url = $server->url("/?file=$folder/current/rules.$type");
            // Edits in place, and deployments and a rollback by a link. Size and mtime never change.
            foreach (['a', 'a', 'b', 'b', 'a'] as $step => $release) {
                is_dir("$folder/$release") || mkdir("$folder/$release");
                file_put_contents("$folder/$release/rules.$type", $content(self::manyRules(100, "$step/hour")));
                touch("$folder/$release/rules.$type", 1_700_000_000);
                symlink("$folder/$release", "$folder/next");
                rename("$folder/next", "$folder/current");
                self::assertSame(["$step/hour"], self::answers($url), "$type, just written");
                usleep(60_000);
                self::assertSame(["$step/hour"], self::answers($url), "$type, settled");
            }
        }
    }

    public function testARestartedOpcacheGivesNoStaleRules(): void
    {
        $path = TempDir::file('rules.php', '');
        $server = self::serve("isset(\$_GET['reset']) && opcache_reset() && exit;
            \$rules = new RateLimiter\Rules(require '$path');");

        // The same size each time, so that opcache puts the new array where the old one was.
        foreach (['1/hour', '2/hour', '3/hour'] as $limit) {
            file_put_contents($path, '<?php return ' . var_export(self::manyRules(500, $limit), true) . ';');
            HttpClient::send($server->url('/?reset'));
            self::assertSame([$limit], self::answers($server->url()));
        }
    }

    public function testARestrictedOpcacheIsNotAsked(): void
    {
        $path = TempDir::file('rules.php', '<?php return ' . var_export(self::manyRules(500), true) . ';');
        $code = "set_error_handler(fn (\$level, \$text) => exit(\$text));
            \$rules = new RateLimiter\Rules(require '$path');";
        $server = self::serve($code, ['opcache.restrict_api' => '/nowhere']);

        self::assertSame(['1/day'], self::answers($server->url()));
    }

    private static function manyRules(int $count, string $limit = '1/day'): array
    {
        return array_fill_keys(array_map(fn ($number) => "/$number", range(0, $count - 1)), $limit);
    }

    private static function limitOf(Rules $rules): string
    {
        return implode($rules->limitsFor('GET', '/0', 1));
    }

    /** Two workers whose opcache never looks at a file again. They print the limit that `$rules` has for /0. */
    private static function serve(string $code, array $ini = []): Nginx
    {
        $autoload = __DIR__ . '/../../../php/dev/autoload.php';
        $script = "<?php require '$autoload'; $code echo implode(\$rules->limitsFor('GET', '/0', 1));";
        $ini += ['opcache.validate_timestamps' => '0', 'opcache.file_update_protection' => '0'];

        return new Nginx(TempDir::file('index.php', $script), [new FpmPool(workers: 2, ini: $ini)]);
    }

    private static function answers(string $url): array
    {
        return array_unique(array_column(HttpClient::parallel(array_fill(0, 8, $url), 4), 'body'));
    }
}
