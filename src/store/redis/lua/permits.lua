-- A key's permits, as a sorted set of ids by expiry. The twin of shm/permits.rs.
-- The verb is (a)cquire, re(n)ew or (r)elease, and the reply is '1' if that was done.
local key, verb, now, max, ttl, id = KEYS[1], struct.unpack('<c1dddc8', ARGV[1])
if verb == 'r' then return redis.call('ZREM', key, id) == 1 and '1' or '0' end
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1000000 + time[2]
end

-- Nothing is written before ZADD, so that a server which is out of memory refuses it.
local now_text = string.format('%d', now)
if verb == 'a' and redis.call('ZCOUNT', key, '(' .. now_text, '+inf') >= max then return '0' end
if verb == 'n' and tonumber(redis.call('ZSCORE', key, id) or 0) <= now then return '0' end
redis.call('ZADD', key, string.format('%d', now + ttl), id)
redis.call('ZREMRANGEBYSCORE', key, '-inf', now_text)
local last = tonumber(redis.call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2])
redis.call('PEXPIREAT', key, string.format('%d', math.ceil(last / 1000)))
return '1'
