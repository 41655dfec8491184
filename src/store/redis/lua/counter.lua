-- A counter in Redis: how it is stored, and the one way in which it changes. The twin of counter.rs.
--
-- Its value starts with a header of 49 bytes: the format's number, and six doubles. `stamp` is when it was
-- written, `opened` when its usage last rose from nothing, and `expires` the key's expiry in milliseconds.
-- `first` and `second` are the algorithm's own, as is anything after the header. A `block` above zero is
-- when a block ends; block.lua has the rest.

-- Adds `amount` to the counter if it is not blocked and its usage is at most `room`. A `room` of math.huge
-- passes a block too. `value` is the counter as last seen, or nil to fetch it. `reblock`, if given, makes a
-- new `block` of the old one. An `amount` of nil only asks whether there is room, and gives no record.
--
-- Gives the record for the reply, whether there was room, the new value, and the usage before.
local function update(policy, key, value, now, amount, room, reblock)
  -- A sliding window's entries are left behind: its algorithm fetches those that it needs.
  local has_log = policy.letter == 's'
  value = value or has_log and redis.call('GETRANGE', key, '0', '70') or redis.call('GET', key) or ''
  local size, format, stamp, block, opened, first, second, expires = #value, 1, 0, 0, 0, 0, 0, 0
  if size == 49 or size == 57 or size == 71 then
    format, stamp, block, opened, first, second, expires = struct.unpack('<Bdddddd', value)
  elseif size > 0 then
    format = nil
  end
  if format ~= 1 then error('RATELIMITER ' .. key .. ' is not a counter of format 1', 0) end

  -- A clock that has stepped back gives nothing back, and nor does a refund from before a reset.
  local at, is_open = now > stamp and now or stamp, block <= now or room == math.huge
  local adding = is_open and amount or 0
  if adding < 0 and policy.charged_at and policy.charged_at < opened then adding = 0 end
  local fits, usage, ends, new_first, new_second, after_header, entries, new_stamp, awaited =
    policy.algorithm(policy, adding, room, at, stamp, first, second, value, key)
  fits = fits and is_open
  if not amount then return nil, fits, value, usage end

  local is_changed, new_block = fits and adding ~= 0, reblock and reblock(block, now, fits, policy) or block
  if is_changed then
    stamp, opened, first, second = new_stamp or at, usage == 0 and at or opened, new_first, new_second
  elseif fits or amount == 0 or room < 0 or ends < expires * 1000 then
    -- Only a denial keeps the usage for longer than before, as a limit that has been tightened may need.
    ends = expires * 1000
  end

  if is_changed or new_block ~= block or ends > expires * 1000 then
    if ends > at + 3650 * 86400e6 then ends = at + 3650 * 86400e6 end
    if ends < new_block then ends = new_block end
    local is_extended = ends > expires * 1000
    if is_extended then
      -- Setting an expiry costs as much as the write, so a busy key's gets up to a second to spare.
      if is_changed and size > 0 then ends = ends + (policy.period < 16e6 and policy.period / 16 or 998e3) end
      expires = ends / 1000
      expires = expires + -expires % 1
    end
    if not is_changed then after_header, entries = string.sub(value, 50), nil end
    value = struct.pack('<Bddddddc0', 1, stamp, new_block, opened, first, second, expires, after_header or '')
    if ends <= now then
      -- No caller may fetch this key again: a Cluster that is moving its slot refuses a missing key.
      value = ''
      redis.call('DEL', key)
    elseif entries or size == 0 then
      redis.call('SET', key, entries and value .. entries or value, 'PXAT', string.format('%d', expires))
    else
      redis.call('SETRANGE', key, '0', value)
      if is_extended then redis.call('PEXPIREAT', key, string.format('%d', expires)) end
    end
  end

  -- After a charge at the present time, a value of the usual size says all there is to say.
  if is_changed and stamp == now and #value == (has_log and 71 or 49) then return value, true, value, usage end
  return struct.pack('<BdddBc0', fits and 2 or 0, now, usage, awaited or 0, #value, value), fits, value, usage
end

return update
