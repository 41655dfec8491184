-- The twin of bucket.rs. `extra` is the drained fraction of a unit, in parts of a period.
--#include divmod.lua

if used > 0 then
  local drained
  drained, extra = divmod(at - stamp, count, extra < period and extra or period - 1, period)
  used = used - drained
end
if used <= 0 then used, extra = 0, 0 end

local room = capacity - cost
if algorithm == QUEUE then room = 0 end
usage, fits = used, used <= room
if not fits and now + span > at and used + cost <= MAX_USAGE and (algorithm == BUCKET or used < capacity) then
  fits = used - divmod(now + span - at, count, extra, period) <= room
end

--#include decide.lua

if changing then
  if amount < 0 and charged_at > 0 then
    local undrained = level - divmod(math.max(at - charged_at, 0), count, 0, period)
    amount = math.max(amount, -math.max(undrained, 0))
  end
  used, stamp = used + amount, at
  if used > 0 then
    -- Only the TTL hangs on this, so it may be a little late.
    ends = used * period / (count > 0 and count or 1) + 1
    ends = at + (ends - ends % 1)
  else
    used, extra = 0, 0
  end
end
