-- The twin of bucket.rs. `extra` is the drained fraction of a unit, in parts of a period.
--#include divmod.lua

given_back = #value == BUCKET_HEADER_BYTES and unpack('<d', value, HEADER_BYTES + 1) or 0
if used > 0 then
  local drained
  drained, extra = divmod(at - stamp, count, extra < period and extra or period - 1, period)
  used = used - drained
end
if used <= 0 then used, extra, given_back = 0, 0, 0 end

local room = capacity - cost
if algorithm == QUEUE then room = 0 end
usage, fits = used, used <= room
if not fits and now + span > at and used + cost <= MAX_USAGE and (algorithm == BUCKET or used < capacity) then
  fits = used - divmod(now + span - at, count, extra, period) <= room
end

--#include decide.lua

if changing then
  if amount < 0 and charged_at > 0 then
    local level, carry, given_back_then = unpack('<ddd', request, charge)
    local drained = divmod(math.max(at - charged_at, 0), count, carry, period)
    local held = level - math.max(given_back - given_back_then, 0)
    local is_followed = (algorithm == QUEUE or used > capacity) and used > level - drained
    amount = is_followed and 0 or math.max(amount, math.min(drained - math.max(held, -amount), 0))
  end
  used, stamp = used + amount, at
  if used <= 0 then
    used, extra, given_back = 0, 0, 0
  elseif amount < 0 then
    given_back = given_back - amount
  end
  if given_back > 0 or #value == BUCKET_HEADER_BYTES then
    given_back = math.min(given_back, MAX_GIVEN_BACK)
    layout, head = BUCKET_HEADER, given_back
  end
end
if used > 0 then
  -- Only the TTL hangs on this, so it may be a microsecond late.
  ends = (used * period - extra) / (count > 0 and count or 1) + 1
  ends = at + (ends - ends % 1)
end
