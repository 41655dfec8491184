-- A key's permits, as a sorted set of ids by expiry. The twin of shm/permits.rs.
--
-- The verb is (a)cquire, re(n)ew or (r)elease. The reply is 1 if that was done or else 0, and the time.
-- A test may give that time. Past the `deadline` the caller has gone on without an answer.
local key, verb, now, deadline, max, ttl, id = KEYS[1], struct.unpack('<c1ddddc8', ARGV[1])
if now == 0 then
  local time = redis.pcall('TIME')
  now = (time[1] or error('NOTIME', 0)) * 1000000 + time[2]
end
if verb == 'r' then return struct.pack('<Bd', redis.call('ZREM', key, id), now) end

-- Nothing is written before ZADD, so that a server which is out of memory refuses it.
local now_text = string.format('%d', now)
if now > deadline
  or verb == 'a' and redis.call('ZCOUNT', key, '(' .. now_text, '+inf') >= max
  or verb == 'n' and tonumber(redis.call('ZSCORE', key, id) or 0) <= now
then
  return struct.pack('<Bd', 0, now)
end
redis.call('ZADD', key, string.format('%d', now + ttl), id)
redis.call('ZREMRANGEBYSCORE', key, '-inf', now_text)
local last = tonumber(redis.call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2])
redis.call('PEXPIREAT', key, string.format('%d', math.ceil(last / 1000)))
return struct.pack('<Bd', 1, now)
