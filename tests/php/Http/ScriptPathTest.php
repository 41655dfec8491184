<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Http;

use Nyholm\Psr7\ServerRequest;
use Nyholm\Psr7\Uri;
use PHPUnit\Framework\Attributes\TestWith;

/** Apps in a folder, and sites with a script for each page. A limit's count tells which rule applied. */
final class ScriptPathTest extends HttpTestCase
{
    private const ROUTES = ['/login' => '1/hour', '/health' => null, '/assets/*' => null, 'default' => '3/hour'];
    private const WITH_FOLDER = ['/shop/*' => '2/hour', '/shop/health' => null, '/ping' => null, '/login' => '1/hour'];
    private const PAGES = ['/login.php' => '1/hour', '/api/*' => '4/hour'] + self::ROUTES;

    #[TestWith([self::ROUTES, '/shop/index.php', '/shop/login', 1])]
    #[TestWith([self::ROUTES, '/shop/index.php', '//shop/index.php/login/', 1])]
    #[TestWith([self::ROUTES, '/shop/app.php', '/shop/app.php/login', 1])]
    #[TestWith([self::ROUTES, '/shop/index.php', '/shop/health', 5])]
    #[TestWith([self::ROUTES, '/shop/index.php', '/shophealth', 3])]
    #[TestWith([self::ROUTES, '/public/index.php', '/login', 1])]
    #[TestWith([self::ROUTES, '/app.php', '/app.php/health', 5])]
    #[TestWith([self::ROUTES, '/index.php', '/index.phphealth', 3])]
    #[TestWith([self::ROUTES, '/index.php', '/assets/../login', 1])]
    #[TestWith([self::WITH_FOLDER, '/shop/index.php', '/shop/cart', 2])]
    #[TestWith([self::WITH_FOLDER, '/shop/index.php', '/shop/index.php/health', 5])]
    #[TestWith([self::WITH_FOLDER, '/shop/index.php', '/shop/ping', 2])]
    #[TestWith([self::WITH_FOLDER, '/shop/index.php', '/shop/login', 1])]
    #[TestWith([self::PAGES, '/login.php', '/login.php/health', 1])]
    #[TestWith([self::PAGES, '/login.php', '/assets/../login.php', 1])]
    #[TestWith([self::PAGES, '/login.php', '/x/%2E%2e/./login.php/health', 1])]
    #[TestWith([self::PAGES, '/login.php', '/blog/login.php', 1])]
    #[TestWith([self::PAGES, '/login.php', '/sign-in', 1])]
    #[TestWith([self::PAGES, '/search.php', '/search.php/health', 3])]
    #[TestWith([self::PAGES, '/search.php', '/search.php/api/x', 3])]
    #[TestWith([self::PAGES, '/search.php', '/api/../search.php', 3])]
    #[TestWith([self::PAGES, '/api/users.php', '/api/users.php/health', 4])]
    #[TestWith([self::PAGES, '/index.php', '/health', 5])]
    public function testWhatIsAdmittedOfFive(array $rules, string $script, string $path, int $admitted): void
    {
        $request = new ServerRequest('GET', (new Uri())->withPath($path), serverParams: ['SCRIPT_NAME' => $script]);

        self::assertSame($admitted, self::admitted($this->middleware($rules), $request, 5));
    }
}
