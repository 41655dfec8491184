-- A sliding window as a sorted set of the hits' times.
local key, time, period = KEYS[1], redis.call('TIME'), tonumber(ARGV[2])
local now = time[1] * 1000000 + time[2]
redis.call('ZREMRANGEBYSCORE', key, '-inf', now - period)
local used = redis.call('ZCARD', key)
local remaining = ARGV[1] - used - 1
local oldest = used > 0 and redis.call('ZRANGE', key, '0', '0')[1] or now
if remaining >= 0 then
  -- The time is also the member: no two runs of this script share a microsecond.
  local text = string.format('%d', now)
  redis.call('ZADD', key, text, text)
  redis.call('PEXPIRE', key, period / 1000)
end
return {remaining, (oldest + period - now) / 1000}
