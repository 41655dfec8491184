-- Two counters in a hash, the previous one weighted.
local key, time, period = KEYS[1], redis.call('TIME'), tonumber(ARGV[2])
local now = time[1] * 1000000 + time[2]
local elapsed = now % period
local window, left = (now - elapsed) / period, period - elapsed
local state = redis.call('HMGET', key, 'w', 'c', 'p')
local age, current, previous = window - (state[1] or 0), 0, 0
if age == 0 then
  current, previous = tonumber(state[2]), tonumber(state[3])
elseif age == 1 then
  previous = tonumber(state[2])
end
local room = ARGV[1] - current - 1
local remaining = room - previous * left / period
if remaining < 0 then
  local wait = room >= 0 and left - room * period / previous or left + period - (ARGV[1] - 1) * period / current
  return {-1, wait / 1000}
end
if age == 0 then
  redis.call('HINCRBY', key, 'c', '1')
else
  redis.call('HSET', key, 'w', window, 'c', '1', 'p', previous)
  redis.call('PEXPIRE', key, math.ceil((left + period) / 1000))
end
return {remaining, left / 1000}
