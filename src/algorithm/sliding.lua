-- The twin of sliding.rs. The newest hit is in the header (`stamp`, `extra`), beside the running
-- total. Older ones follow it, as entries `head` to `tail - 1` of `slots`. Their times and totals
-- are kept modulo 2^48, which is more than any window or usage.
local WRAP, ENTRY, ENTRY_BYTES, LOG = 281474976710656, '<I6I6', 12, HEADER_BYTES + 6
local total, head, tail, slots = used, 0, 0, 0
local entry, first_within
used = stamp > at - period and (total - extra) % WRAP or 0
if used > 0 and #value > LOG then head, tail, slots = unpack('<HHH', value, HEADER_BYTES + 1) end
local frees = used > 0 and stamp or at

if tail > head then
  local key, newest, before_newest, last, sum = key, stamp, extra, tail, total
  local page, page_start = value, 0

  -- A hit's time, and the usage from it on. A long log is read a few entries at a time.
  entry = function(index)
    if index >= last then return newest, index == last and (sum - before_newest) % WRAP or 0 end
    local offset = LOG + index * ENTRY_BYTES - page_start
    if offset < 0 or offset + ENTRY_BYTES > #page then
      page_start, offset = page_start + offset, 0
      page = call('GETRANGE', key, page_start, page_start + 4 * ENTRY_BYTES - 1)
    end
    local time, before = unpack(ENTRY, page, offset + 1)
    return newest - (newest - time) % WRAP, (sum - before) % WRAP
  end

  -- The first hit from `low` on that is later than `time` and from which usage is at most `most`.
  first_within = function(low, time, most)
    local high, step = last + 1, 0
    while low < high do
      local probe = low + step
      if probe + step >= high then probe = (low + high - (low + high) % 2) / 2 end
      local probe_time, probe_usage = entry(probe)
      if probe_time > time and probe_usage <= most then high = probe else low = probe + 1 end
      step = 2 * step + 1
    end
    return low
  end

  frees, used = entry(head)
  if frees <= at - period then
    head = first_within(head + 1, at - period, WRAP)
    frees, used = entry(head)
  end
  local target = cost <= capacity and used + cost > capacity and capacity - cost or capacity - 1
  if used > target + 1 then frees = entry(first_within(head + 1, 0, target) - 1) end
end
usage, fits = used, used + cost <= capacity

--#include decide.lua

if changing then
  local cell = (period - period % 1000) / 1000
  local may_merge = capacity > 1000 or tail - head >= 1000
  if amount > 0 then
    if used == 0 then
      total, extra, body = 0, 0, ''
    elseif stamp == at or may_merge and stamp >= at - at % cell or tail - head >= 3000 then
      if tail == head then frees = at end
    else
      local added = pack(ENTRY, stamp % WRAP, extra)
      local from, to = LOG + head * ENTRY_BYTES, LOG + tail * ENTRY_BYTES
      if tail < slots and #value == PAGE_BYTES then
        call('SETRANGE', key, to, added)
        tail = tail + 1
      else
        -- The value is written anew at its exact size, since growing it in place would double it.
        body = to <= #value and sub(value, from + 1, to) or tail > head and call('GETRANGE', key, from, to - 1) or ''
        head, tail = 0, tail - head + 1
        slots = LOG + tail * ENTRY_BYTES < PAGE_BYTES and tail or tail + 16 + (tail - tail % 8) / 8
        body = body .. added
        if slots > tail then body = body .. string.rep('\0', (slots - tail) * ENTRY_BYTES) end
      end
      extra = total
    end
    stamp = at
  else
    -- A refund comes off the entry that took the charge; anything else off the newest ones.
    local index, weight = tail, used
    if charged_at > 0 then
      local time = stamp
      if entry then
        index = first_within(head, charged_at - 1, WRAP)
        time, weight = entry(index)
        weight = weight - select(2, entry(index + 1))
      end
      if time ~= charged_at and not (may_merge and time > charged_at and charged_at >= time - time % cell) then
        weight = 0
      end
    end
    amount = math.max(amount, -weight)
    if amount < 0 and index < tail then
      local removed, later = amount == -weight and 1 or 0, {}
      local bytes = call('GETRANGE', key, LOG + index * ENTRY_BYTES, LOG + tail * ENTRY_BYTES - 1)
      for offset = ENTRY_BYTES + 1, #bytes, ENTRY_BYTES do
        local time, before = unpack(ENTRY, bytes, offset)
        later[#later + 1] = pack(ENTRY, time, (before + amount) % WRAP)
      end
      call('SETRANGE', key, LOG + (index + 1 - removed) * ENTRY_BYTES, table.concat(later))
      tail, extra = tail - removed, (extra + amount) % WRAP
    elseif amount < 0 and entry then
      tail = math.max(first_within(head, 0, -amount) - 1, head)
      stamp, weight = entry(tail)
      extra = (total - weight) % WRAP
    end
  end
  used, total = used + amount, (total + amount) % WRAP
  if used > 0 then ends = stamp + period else extra, body = total, '' end
  log = body ~= '' and slots > 0 and pack('<HHH', head, tail, slots)
  kept_used, kept_extra = total, extra
end
extra = frees + period
