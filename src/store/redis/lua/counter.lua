-- A counter in Redis: how it is stored, and the one way in which it changes. The twin of counter.rs.
--
-- Its value starts with a header of 49 bytes: the format's number, 1, and six doubles.
--   stamp           when it was written. Times are in microseconds.
--   block           above zero, when a block ends. Below zero there is none, and block.lua has a use for it.
--   opened          when its usage last rose from nothing
--   first, second   the algorithm's own
--   expires         the key's expiry, in milliseconds
-- A bucket may add 8 bytes. A sliding window may add 22, and then its entries, which are not fetched here.

-- Runs the policy's algorithm on a counter. `value` is the counter as last seen, or nil to fetch it.
--   'check'    only says whether the policy's cost fits
--   'read'     also gives a record of the counter for the reply
--   'charge'   also adds `amount`, if the cost fits
--   'adjust'   adds `amount` whatever the limit or a block. A negative one gives usage back.
--              `policy.charged_at`, if given, is the time of the hit that it belongs to.
-- `reblock`, if given, is a function from block.lua, which makes a new `block` of the old one.
--
-- Gives the record, whether the cost fitted, the new value, and the usage before.
local function update(mode, policy, key, value, now, amount, reblock)
  local has_log = policy.letter == 's'
  value = value or has_log and redis.call('GETRANGE', key, '0', '70') or redis.call('GET', key) or ''
  local size, format, stamp, block, opened, first, second, expires = #value, 1, 0, 0, 0, 0, 0, 0
  if size == 49 or size == 49 + 8 or size == 49 + 22 then
    format, stamp, block, opened, first, second, expires = struct.unpack('<Bdddddd', value)
  elseif size > 0 then
    format = nil
  end
  if format ~= 1 then error('RATELIMITER ' .. key .. ' is not a counter of format 1', 0) end

  -- A clock that has stepped back gives nothing back, and nor does a refund from before a reset.
  local at, room, is_blocked = now > stamp and now or stamp, policy.room, block > now
  if mode == 'adjust' then
    room, is_blocked = math.huge, false
    if amount < 0 and policy.charged_at and policy.charged_at < opened then amount = 0 end
  elseif mode ~= 'charge' or is_blocked then
    amount = 0
  end

  -- `ends` is when all usage will be gone, or 0. Only some algorithms give the last four: the bytes after
  -- the header, entries to write anew, a stamp other than `at`, and the time of the hit that is `awaited`.
  local fits, usage, ends, new_first, new_second, after_header, entries, new_stamp, awaited =
    policy.algorithm(policy, amount, room, at, stamp, first, second, value, key, now)
  fits = fits and not is_blocked
  if mode == 'check' then return nil, fits, value, usage end

  local is_changed, new_block = fits and amount ~= 0, reblock and reblock(block, now, fits, policy) or block
  if is_changed then
    if usage == 0 then opened = at end
    if mode == 'adjust' and amount > 0 then opened = math.min(opened, policy.charged_at or at) end
    stamp, first, second = new_stamp or at, new_first, new_second
  else
    -- A denial keeps the usage for longer if the limit has been tightened. Nothing else moves the expiry.
    local is_denial = mode == 'charge' and not fits and room >= 0
    if not is_denial or ends < expires * 1000 then ends = expires * 1000 end
  end

  if is_changed or new_block ~= block or ends > expires * 1000 then
    if ends > at + 3650 * 86400e6 then ends = at + 3650 * 86400e6 end -- Ten years.
    if ends < new_block then ends = new_block end
    local is_extended = ends > expires * 1000
    if is_extended then
      -- Setting an expiry costs as much as the write, so a busy key's gets just under a second to spare.
      if is_changed and size > 0 then ends = ends + (policy.period < 16e6 and policy.period / 16 or 998e3) end
      expires = math.ceil(ends / 1000)
    end
    if not is_changed then after_header, entries = string.sub(value, 50), nil end
    value = struct.pack('<Bddddddc0', 1, stamp, new_block, opened, first, second, expires, after_header or '')
    if ends <= now then
      -- No caller may fetch this key again: a Cluster that is moving its slot refuses a missing key.
      value = ''
      redis.call('DEL', key)
    elseif entries or size == 0 then
      local whole, expiry = entries and value .. entries or value, string.format('%d', expires)
      if redis.pcall('SET', key, whole, 'PXAT', expiry).err then
        -- Redis 6.0 has no PXAT. Any other error comes again.
        redis.call('SET', key, whole)
        redis.call('PEXPIREAT', key, expiry)
      end
    else
      redis.call('SETRANGE', key, '0', value)
      if is_extended then redis.call('PEXPIREAT', key, string.format('%d', expires)) end
    end
  end

  -- After a charge at the present time, a value of the usual size is its own record. Any other record starts
  -- with 2 if the cost fitted and 0 if not, in place of the format's 1, and ends with the value.
  if is_changed and stamp == now and #value == (has_log and 71 or 49) then return value, true, value, usage end
  return struct.pack('<BdddBc0', fits and 2 or 0, now, usage, awaited or 0, #value, value), fits, value, usage
end

return update
