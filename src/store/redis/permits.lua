-- A key's permits, as a sorted set of ids by expiry. store/shm/permits.rs is the twin of this file.
local ACQUIRE, RENEW = 1, 2
local call, key = redis.call, KEYS[1]
local op, now, max, ttl, id = struct.unpack('<Bdddc8', ARGV[1])
if op > RENEW then
  return call('ZREM', key, id) == 1 and '1' or '0'
end
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end

-- Nothing is written before ZADD, so that a server which is out of memory refuses it.
local text, ends = string.format('%d', now), now + ttl
if op == ACQUIRE and call('ZCOUNT', key, '(' .. text, '+inf') >= max then return '0' end
if op == RENEW and tonumber(call('ZSCORE', key, id) or 0) <= now then return '0' end
call('ZADD', key, string.format('%d', ends), id)
call('ZREMRANGEBYSCORE', key, '-inf', text)
local last = tonumber(call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2])
call('PEXPIREAT', key, string.format('%d', math.ceil(last / 1000)))
return '1'
