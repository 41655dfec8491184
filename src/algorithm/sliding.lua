-- The exact sliding window: a log of hits, each with the running total before it, so that usage is a
-- subtraction and every search is logarithmic. The twin of sliding.rs.
--
-- The counter's 49-byte header has the newest hit, so a key with one hit needs no more. Otherwise 22 bytes
-- follow, with `head`, `tail`, `slots` and a copy of the oldest hit, and from byte 71 there are `slots`
-- entries of 12 bytes. Those from `head` to `tail - 1` are the older hits, and the index `tail` stands
-- for the newest. Entries keep times and totals modulo 2^48, which is more than any window or usage.

-- Gives three functions on the entries. Most calls need none, and making them takes time.
local function open_log(key, tail, newest, total, before_newest)
  local page, page_offset

  -- The time of the hit at that index, and the usage from it on. Entries are fetched four at a time.
  local function hit(index)
    if index >= tail then return newest, index == tail and (total - before_newest) % 2 ^ 48 or 0 end
    local offset = 71 + 12 * index
    if not page or offset < page_offset or offset >= page_offset + #page then
      page, page_offset = redis.call('GETRANGE', key, offset, offset + 47), offset
    end
    local time, before = struct.unpack('<I6I6', page, offset - page_offset + 1)
    return newest - (newest - time) % 2 ^ 48, (total - before) % 2 ^ 48
  end

  -- The first index from `low` on whose hit is later than `time`, and from which usage is at most `most`.
  -- It is usually near `low`, so the steps start small.
  local function search(low, time, most)
    local high, step = tail + 1, 0
    while low < high do
      local probe = low + step
      if probe + step >= high then probe = math.floor((low + high) / 2) end
      local probe_time, probe_usage = hit(probe)
      if probe_time > time and probe_usage <= most then high = probe else low = probe + 1 end
      step = 2 * step + 1
    end
    return low
  end

  -- Takes up to `units` off the hit that was charged at `charged_at`, which may have joined a later one in
  -- its `cell` of time; or with no such time, off the newest hits. Gives how many it took, and the new
  -- `tail`, `newest` and `before_newest`.
  local function give_back(head, units, charged_at, cell)
    if charged_at then
      local index = charged_at < newest and search(head, charged_at - 1, math.huge) or tail
      local time, usage = hit(index)
      local weight = usage - select(2, hit(index + 1))
      if time < charged_at or charged_at < time - time % cell then return 0, tail, newest, before_newest end
      units = math.min(units, weight)
      if index < tail then
        -- Every later entry has that much less before it, and moves down if this one is gone.
        local removed, later = units == weight and 1 or 0, {}
        local bytes = redis.call('GETRANGE', key, 71 + 12 * index, 71 + 12 * tail - 1)
        for offset = 13, #bytes, 12 do
          local later_time, before = struct.unpack('<I6I6', bytes, offset)
          later[#later + 1] = struct.pack('<I6I6', later_time, (before - units) % 2 ^ 48)
        end
        redis.call('SETRANGE', key, 71 + 12 * (index + 1 - removed), table.concat(later))
        return units, tail - removed, newest, (before_newest - units) % 2 ^ 48
      end
    end
    -- The last hit that keeps any of its weight becomes the newest.
    local last = tail
    local function is_gone(index) return index > head and select(2, hit(index)) <= units end
    if is_gone(last) then
      -- Usually only the newest is gone, which needs no search.
      last = is_gone(last - 1) and math.max(search(head, 0, units) - 1, head) or last - 1
    end
    local time, usage = hit(last)
    return units, last, time, (total - usage) % 2 ^ 48
  end

  return hit, search, give_back
end

-- Brings a counter up to `now`, and adds `amount` at the time `at` if its usage is at most `room`. Gives
-- whether it was, that usage, when all usage will be gone, the two numbers to store, the 22 bytes after the
-- header, all the entries if they must be written anew ('' for none), the newest hit's time, and, if
-- nothing was added, the time of the hit whose expiry the caller would wait for.
local function sliding(policy, amount, room, at, newest, total, before_newest, value, key, now)
  local period, capacity = policy.period, policy.capacity
  local cutoff, head, tail, slots, oldest, before_oldest = now - period, 0, 0, 0, nil, nil
  if newest <= cutoff then before_newest = total end
  if #value > 49 and total ~= before_newest then
    head, tail, slots, oldest, before_oldest = struct.unpack('<HHHdd', value, 50)
  end

  if head < tail and oldest <= cutoff then
    -- Under steady load one hit expires at a time, so the next entry is tried before any search.
    head = head + 1
    if head < tail then
      local offset = 71 + 12 * head
      local entry = redis.call('GETRANGE', key, string.format('%d', offset), string.format('%d', offset + 11))
      oldest, before_oldest = struct.unpack('<I6I6', entry)
      oldest = newest - (newest - oldest) % 2 ^ 48
    end
    if head < tail and oldest <= cutoff then
      local hit, search = open_log(key, tail, newest, total, before_newest)
      head = search(head + 1, cutoff, math.huge)
      local time, usage = hit(head)
      oldest, before_oldest = time, (total - usage) % 2 ^ 48
    end
  end
  if head == tail then oldest, before_oldest = newest, before_newest end
  local usage = (total - before_oldest) % 2 ^ 48

  if amount == 0 or usage > room then
    -- The caller waits until its cost fits or, if it does or never will, until one more unit is free.
    local target, awaited = capacity - 1, oldest
    if usage > room and room >= 0 then target = room end
    if head < tail and usage > target + 1 then
      local hit, search = open_log(key, tail, newest, total, before_newest)
      awaited = hit(search(head + 1, 0, target) - 1)
    end
    local ends = usage > 0 and newest + period or 0
    return usage <= room, usage, ends, total, before_newest, nil, nil, newest, awaited
  end

  -- A hit that waits until `policy.turn` counts until a period after that.
  at = policy.turn and policy.turn > at and policy.turn or at
  -- Past 1,000 hits, those in the same thousandth of the period share an entry.
  local cell, entries = (capacity > 1000 or tail - head >= 1000) and (period - period % 1000) / 1000 or 1, nil
  if amount < 0 then
    local _, _, give_back = open_log(key, tail, newest, total, before_newest)
    local units
    units, tail, newest, before_newest = give_back(head, math.min(-amount, usage), policy.charged_at, cell)
    total = (total - units) % 2 ^ 48
    if units == usage then return true, usage, 0, total, total, nil, '', newest end
    oldest = open_log(key, tail, newest, total, before_newest)(head)
  elseif usage == 0 then
    return true, 0, at + period, amount, 0, nil, '', at
  elseif newest >= at - at % cell or tail - head >= 3000 then
    -- It joins the newest. A log reaches 3,000 entries only if its period keeps changing.
    newest, total = at, (total + amount) % 2 ^ 48
    if head == tail then oldest = at end
  else
    local entry, offset = struct.pack('<I6I6', newest % 2 ^ 48, before_newest), 71 + 12 * tail
    if tail < slots then
      redis.call('SETRANGE', key, string.format('%d', offset), entry)
    else
      -- The value is written anew with a little room, since Redis would grow it by doubling.
      entries = head < tail and redis.call('GETRANGE', key, 71 + 12 * head, offset - 1) or ''
      head, tail = 0, tail - head
      slots = tail + math.min(tail + 3, 24) + math.floor(tail / 8)
      entries = entries .. entry .. string.rep('\0', 12 * (slots - tail - 1))
    end
    tail, newest, before_newest, total = tail + 1, at, total, (total + amount) % 2 ^ 48
  end
  local index = slots > 0 and struct.pack('<HHHdd', head, tail, slots, oldest, before_oldest)
  return true, usage, newest + period, total, before_newest, index, entries, newest
end

return sliding
