-- Puts hits that were made in the past into a sliding window's log, each at its own time.
--
-- The newest hit is in the counter's header. After the header's 49 bytes come `head`, `tail`, `slots` and a
-- copy of the oldest hit, and from byte 71 the entries: a time and the running total before it, modulo 2^48.

-- The log's hits, oldest first, each with its `time` and `units`.
local function logged_hits(key, value, newest, total, before_newest)
  local hits, entries = {}, ''
  if #value > 49 then
    local head, tail = struct.unpack('<HH', value, 50)
    if head < tail then entries = redis.call('GETRANGE', key, 71 + 12 * head, 71 + 12 * tail - 1) end
  end
  entries = entries .. struct.pack('<I6I6I6I6', newest % 2 ^ 48, before_newest, 0, total)
  for offset = 1, #entries - 12, 12 do
    local time, before, _, after = struct.unpack('<I6I6I6I6', entries, offset)
    hits[#hits + 1] = { time = newest - (newest - time) % 2 ^ 48, units = (after - before) % 2 ^ 48 }
  end
  return hits
end

local function by_time(a, b)
  return a.time < b.time
end

-- Takes up to `units` off a hit, and gives the rest.
local function take(hit, units)
  local taken = math.min(units, hit.units)
  hit.units = hit.units - taken
  return units - taken
end

-- The sorted `hits` without what `credits` give back. Each comes off the hit of its time, which may have
-- joined a later one, at most `reach` away. What that cannot cover comes off the hits before it. A credit
-- for a hit that has expired, by `cutoff`, gives nothing.
local function less_credits(hits, credits, cutoff, reach)
  table.sort(credits, by_time)
  local kept, first = {}, 1
  for _, credit in ipairs(credits) do
    while hits[first] and hits[first].time < credit.time do first = first + 1 end
    local later, earlier, units = first, first - 1, credit.time > cutoff and credit.units or 0
    while units > 0 and hits[later] and hits[later].time <= credit.time + reach do
      later, units = later + 1, take(hits[later], units)
    end
    while units > 0 and hits[earlier] do
      earlier, units = earlier - 1, take(hits[earlier], units)
    end
  end
  for _, hit in ipairs(hits) do
    if hit.units > 0 then kept[#kept + 1] = hit end
  end
  return kept
end

-- Stands in for the algorithm in sliding.lua. It adds up to `amount` units from `policy.hits`, and takes off
-- `policy.credits`. It gives what that does: true, the usage before, when all usage will be gone, the two
-- numbers to store, the 22 bytes after the header, all the entries, and the newest hit's time.
local function merge(policy, amount, _, _, newest, total, before_newest, value, key, now)
  local cutoff, hits, usage = now - policy.period, {}, 0
  for _, hit in ipairs(total ~= before_newest and logged_hits(key, value, newest, total, before_newest) or {}) do
    if hit.time > cutoff then hits[#hits + 1], usage = hit, usage + hit.units end
  end
  for _, hit in ipairs(policy.hits) do
    local units = hit.time > cutoff and math.min(hit.units, amount) or 0
    if units > 0 then hits[#hits + 1], amount = { time = hit.time, units = units }, amount - units end
  end
  table.sort(hits, by_time)
  hits = less_credits(hits, policy.credits, cutoff, policy.period / 1000)
  if #hits == 0 then return true, usage, 0, 0, 0, nil, '', newest end

  -- Hits at one time share an entry. Past 1,000 of them, so do those in one thousandth of the period.
  local cell, entries, oldest = #hits > 1000 and math.floor(policy.period / 1000) or 1, {}, nil
  total, before_newest = 0, 0
  for index, hit in ipairs(hits) do
    local later = hits[index + 1]
    total, newest = total + hit.units, hit.time
    if later and later.time - later.time % cell > hit.time then
      entries[#entries + 1], oldest = struct.pack('<I6I6', hit.time % 2 ^ 48, before_newest), oldest or hit.time
      before_newest = total
    end
  end
  local index = oldest and struct.pack('<HHHdd', 0, #entries, #entries, oldest, 0)
  return true, usage, newest + policy.period, total, before_newest, index, table.concat(entries), newest
end

return merge
