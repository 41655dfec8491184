-- A refund comes off the entry that took the charge; anything else given back, off the newest ones.
local index, weight = tail, used
if charged_at > 0 then
  local time = stamp
  if entry then
    if charged_at < stamp then index = first_within(head, charged_at - 1, WRAP) end
    time, weight = entry(index)
    weight = weight - select(2, entry(index + 1))
  end
  if time < charged_at or charged_at < time - time % cell then weight = 0 end
end
amount = math.max(amount, -weight)
if amount < 0 and index < tail then
  local removed, later = amount == -weight and 1 or 0, {}
  if removed == 1 and index == head then oldest = entry(head + 1) end
  local bytes = call('GETRANGE', key, LOG_START + index * ENTRY_BYTES, LOG_START + tail * ENTRY_BYTES - 1)
  for offset = ENTRY_BYTES + 1, #bytes, ENTRY_BYTES do
    local time, before = unpack(ENTRY, bytes, offset)
    later[#later + 1] = pack(ENTRY, time, (before + amount) % WRAP)
  end
  call('SETRANGE', key, LOG_START + (index + 1 - removed) * ENTRY_BYTES, table.concat(later))
  tail, extra = tail - removed, (extra + amount) % WRAP
elseif amount < 0 and entry and select(2, entry(tail)) <= -amount then
  index = select(2, entry(tail - 1)) > -amount and tail - 1 or math.max(first_within(head, 0, -amount) - 1, head)
  stamp, weight = entry(index)
  tail, extra = index, (total - weight) % WRAP
end
