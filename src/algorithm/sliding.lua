-- The twin of sliding.rs. The newest hit is in the header (`stamp`, `extra`), beside the running
-- total. Older ones follow it, as entries `head` to `tail - 1` of `slots`, and the header has a copy of
-- the oldest. Entries keep times and totals modulo 2^48, which is more than any window or usage.
local WRAP, ENTRY, ENTRY_BYTES = 281474976710656, '<I6I6', 12
local total, cutoff, page = used, at - period, nil
if stamp <= cutoff then extra = total end
if not head or total == extra then head, tail, slots = 0, 0, 0 end
if tail == head then
  oldest, before_oldest = stamp, extra
elseif oldest <= cutoff then
  -- Under steady load one hit expires at a time, which needs no search.
  head, oldest, before_oldest = head + 1, stamp, extra
  if head < tail then
    local from = LOG_START + head * ENTRY_BYTES
    page = call('GETRANGE', key, format('%d', from), format('%d', from + 4 * ENTRY_BYTES - 1))
    oldest, before_oldest = unpack(ENTRY, page)
    oldest = stamp - (stamp - oldest) % WRAP
  end
end
used = (total - before_oldest) % WRAP

local frees, entry, first_within = used > 0 and oldest or at, nil, nil
if tail > head and (oldest <= cutoff or cost < 0 or used > capacity or cost > 1 and used + cost > capacity) then
  --#include sliding_search.lua
  if oldest <= cutoff then
    head = first_within(head + 1, cutoff, WRAP)
    oldest, used = entry(head)
    frees, before_oldest = oldest, (total - used) % WRAP
  end
  local target = cost <= capacity and used + cost > capacity and capacity - cost or capacity - 1
  if used > target + 1 then frees = entry(first_within(head + 1, 0, target) - 1) end
end
usage, fits = used, used + cost <= capacity

--#include decide.lua

if changing then
  local cell = (capacity > 1000 or tail - head >= 1000) and (period - period % 1000) / 1000 or 1
  if amount < 0 then
    --#include sliding_refund.lua
  elseif used == 0 then
    stamp, total, extra, body = at, 0, 0, ''
  elseif stamp >= at - at % cell or tail - head >= 3000 then
    stamp = at
    if tail == head then frees = at end
  else
    local added, to = pack(ENTRY, stamp % WRAP, extra), LOG_START + tail * ENTRY_BYTES
    if tail < slots then
      call('SETRANGE', key, format('%d', to), added)
    else
      -- The value is written anew with a little room, since Redis would grow it by doubling.
      body = tail > head and call('GETRANGE', key, LOG_START + head * ENTRY_BYTES, to - 1) or ''
      head, tail = 0, tail - head
      slots = tail + math.min(tail + 3, 24) + math.floor(tail / 8)
      body = body .. added .. string.rep('\0', (slots - tail - 1) * ENTRY_BYTES)
    end
    stamp, extra, tail = at, total, tail + 1
  end
  used, total = used + amount, (total + amount) % WRAP
  if used == 0 then extra, slots, body = total, 0, '' end
  kept_used, kept_extra, layout = total, extra, slots > 0 and LOG_HEADER or HEADER
end
extra, ends = frees + period, used > 0 and stamp + period or 0
