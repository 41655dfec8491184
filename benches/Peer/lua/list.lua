-- A sliding window as a list of the hits' times, oldest first.
local key, time, period = KEYS[1], redis.call('TIME'), tonumber(ARGV[2])
local now = time[1] * 1000000 + time[2]
local oldest = redis.call('LINDEX', key, '0')
while oldest and oldest + period <= now do
  redis.call('LPOP', key)
  oldest = redis.call('LINDEX', key, '0')
end
local remaining = ARGV[1] - redis.call('RPUSH', key, string.format('%d', now))
if remaining >= 0 then redis.call('PEXPIRE', key, period / 1000) else redis.call('RPOP', key) end
return {remaining, ((oldest or now) + period - now) / 1000}
