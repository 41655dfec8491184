-- Reading and searching a sliding window's log, a few entries at a time.
local page_start = head

-- A hit's time, and the usage from it on.
entry = function(index)
  if index >= tail then return stamp, index == tail and (total - extra) % WRAP or 0 end
  if not page or index < page_start or (index - page_start) * ENTRY_BYTES >= #page then
    local from = LOG_START + index * ENTRY_BYTES
    page_start, page = index, call('GETRANGE', key, from, from + 4 * ENTRY_BYTES - 1)
  end
  local time, before = unpack(ENTRY, page, (index - page_start) * ENTRY_BYTES + 1)
  return stamp - (stamp - time) % WRAP, (total - before) % WRAP
end

-- The first hit from `low` on that is later than `time` and from which usage is at most `most`.
first_within = function(low, time, most)
  local high, step = tail + 1, 0
  while low < high do
    local probe = low + step
    if probe + step >= high then probe = math.floor((low + high) / 2) end
    local probe_time, probe_usage = entry(probe)
    if probe_time > time and probe_usage <= most then high = probe else low = probe + 1 end
    step = 2 * step + 1
  end
  return low
end
