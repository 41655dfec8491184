-- A token bucket as GCRA. The value is when the bucket will have drained.
local time, interval = redis.call('TIME'), tonumber(ARGV[2])
local now = time[1] * 1000000 + time[2]
local backlog = (redis.call('GET', KEYS[1]) or 0) - now
if backlog < 0 then backlog = 0 end
local room = (ARGV[1] - 1) * interval - backlog
if room < 0 then return {-1, -room / 1000} end
backlog = backlog + interval
redis.call('SET', KEYS[1], string.format('%d', now + backlog), 'PX', string.format('%d', backlog / 1000 + 1))
return {room / interval, (interval - room % interval) / 1000}
