<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Support;

/** Sends requests. A request is a URL, or an array of `url` and optionally `method`, `headers` and `body`. */
final class HttpClient
{
    public static function send(string|array $request): HttpResponse
    {
        return self::parallel([$request])[0];
    }

    /** How often each status came back, lowest status first, when the request is sent that many times. */
    public static function statuses(string|array $request, int $times, int $concurrency = 32): array
    {
        $responses = self::parallel(array_fill(0, $times, $request), $concurrency);
        $counts = array_count_values(array_column($responses, 'status'));
        ksort($counts);

        return $counts;
    }

    /** @return list<HttpResponse> in the order of the requests */
    public static function parallel(array $requests, int $concurrency = 32): array
    {
        $multi = curl_multi_init();
        curl_multi_setopt($multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, $concurrency);
        $handles = array_map(self::prepare(...), $requests);
        array_map(fn ($handle) => curl_multi_add_handle($multi, $handle), $handles);
        while (curl_multi_exec($multi, $running) === CURLM_OK && $running) {
            curl_multi_select($multi, 0.05);
        }
        while ($done = curl_multi_info_read($multi)) {
            if ($done['result'] !== CURLE_OK) {
                throw new \RuntimeException(curl_error($done['handle']));
            }
        }

        return array_map(self::response(...), $handles);
    }

    private static function prepare(string|array $request): \CurlHandle
    {
        $request = (is_string($request) ? ['url' => $request] : $request) + ['method' => 'GET', 'headers' => []];
        $headers = array_map(fn ($name) => "$name: {$request['headers'][$name]}", array_keys($request['headers']));
        $handle = curl_init($request['url']);
        curl_setopt_array($handle, [
            CURLOPT_CUSTOMREQUEST => $request['method'],
            CURLOPT_NOBODY => $request['method'] === 'HEAD',
            CURLOPT_HTTPHEADER => [...$headers, 'Expect:'],
            CURLOPT_HEADER => true,
            CURLOPT_RETURNTRANSFER => true,
            CURLOPT_PATH_AS_IS => true,
            CURLOPT_PROXY => '',
            CURLOPT_TIMEOUT => 120,
        ] + (isset($request['body']) ? [CURLOPT_POSTFIELDS => $request['body']] : []));

        return $handle;
    }

    private static function response(\CurlHandle $handle): HttpResponse
    {
        [$head, $body] = explode("\r\n\r\n", curl_multi_getcontent($handle), 2);
        preg_match_all('/^([\w-]+): *([^\r]*)/m', $head, $fields);
        $headers = array_change_key_case(array_combine($fields[1], $fields[2]));

        return new HttpResponse(curl_getinfo($handle, CURLINFO_RESPONSE_CODE), $headers, $body);
    }
}
