-- Replies with the whole of a counter's value, a sliding window's entries included.
return redis.call('GET', KEYS[1]) or ''
