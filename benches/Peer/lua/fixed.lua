-- A window aligned to Redis's clock, which only its first hit has to read.
-- Every script takes the limit and a time in microseconds, and returns {remaining, or -1 if denied; reset in ms}.
local used = redis.call('INCR', KEYS[1])
local left
if used == 1 then
  local time, period = redis.call('TIME'), ARGV[2] / 1000
  left = period - (time[1] * 1000 + math.floor(time[2] / 1000)) % period
  redis.call('PEXPIRE', KEYS[1], left)
else
  left = redis.call('PTTL', KEYS[1])
end
local remaining = ARGV[1] - used
return {remaining < 0 and -1 or remaining, left}
