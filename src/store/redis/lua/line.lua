-- Those who wait for one counter, as a sorted set by ticket. The twin of shm/lines.rs.
--
-- A member is its ticket and when its place expires. This keeps the caller's place for `ttl`, or with none
-- gives it up, and replies with how many are ahead. A test may give the time.
local key, now, ticket, ttl = KEYS[1], struct.unpack('<ddd', ARGV[1])
if now == 0 then
  local time = redis.pcall('TIME')
  now = (time[1] or error('NOTIME', 0)) * 1000000 + time[2]
end
local score = string.format('%d', ticket)

-- A place that has expired goes once it is first. This counts before it removes anything, since a Cluster
-- that is moving the slot refuses a key that has become empty.
local ahead, expired = redis.call('ZCOUNT', key, '-inf', '(' .. score), {}
while #expired < math.min(ahead, 100) do
  local first = redis.call('ZRANGE', key, #expired, #expired)[1]
  if select(2, struct.unpack('<dd', first)) > now then break end
  expired[#expired + 1] = first
end
ahead = ahead - #expired

local place = ttl > 0 and struct.pack('<dd', ticket, now + ttl)
local own = redis.call('ZRANGE', key, ahead + #expired, ahead + #expired)[1]
if own and own ~= place and struct.unpack('<d', own) == ticket then expired[#expired + 1] = own end
if place then
  redis.call('ZADD', key, score, place)
  -- The extra minute covers the other places, none of which is kept for longer than that at a time.
  redis.call('PEXPIREAT', key, string.format('%d', math.ceil((now + ttl) / 1000) + 60000))
end
if #expired > 0 then redis.call('ZREM', key, unpack(expired)) end
return struct.pack('<d', ahead)
