-- The token bucket, and the queue (letter q). The twin of bucket.rs.
--
-- The `level` rises with each hit, and drains by `policy.count` units in each `policy.period`. The
-- `fraction` is how much of the next unit has drained, in parts of a period, so that nothing drifts.
-- `refunded` is all that was given back since the bucket was last empty. Once there is any, it is stored
-- as one double after the counter's 49-byte header.
--
-- A hit's turn is the time at which it may go. `policy.turn` is one that it already has, and
-- `policy.latest_turn` the last that its caller accepts. Only a cost that can ever fit comes with the latter.
-- `divmod(a, b, c, d)` gives the quotient and the remainder of (a * b + c) / d.
local divmod = ...

-- How much of a charge can go back without taking from later callers: no more than the bucket has held at
-- every moment since. `policy.charge` has the bucket's three numbers as that charge left them.
local function refundable(policy, wanted, at, level, refunded)
  local level_then, fraction_then, refunded_then = unpack(policy.charge)
  local drained = divmod(math.max(at - policy.charged_at, 0), policy.count, fraction_then, policy.period)
  local has_turns_booked = policy.letter == 'q' or level > policy.capacity
  if has_turns_booked and level > level_then - drained then
    return 0 -- Someone is booked after this charge, and the next caller would be given their turn.
  end
  local held = level_then - math.max(refunded - refunded_then, 0)
  local undrained = math.max(held, wanted) - drained -- The charge's own units drain last.
  return math.min(math.max(undrained, 0), wanted)
end

-- Brings a counter that was written at `stamp` up to the time `at`, and adds `amount` if its level is at
-- most `room`, or will be by `policy.latest_turn`. Gives whether it was, that level, when the bucket will
-- be empty, the two numbers to store, and the bytes to store after the header.
local function bucket(policy, amount, room, at, stamp, level, fraction, value)
  local count, period, has_refunded = policy.count, policy.period, #value > 49
  local refunded = has_refunded and struct.unpack('<d', value, 50) or 0
  if level > 0 then
    local drained
    -- A counter with a name may have been written under a policy with a longer period.
    drained, fraction = divmod(at - stamp, count, fraction < period and fraction or period - 1, period)
    level = level - drained
  end
  if level <= 0 then level, fraction, refunded = 0, 0, 0 end

  local usage, fits = level, level <= room
  if not fits and policy.latest_turn and policy.latest_turn > at then
    local has_place = level + policy.cost < 2 ^ 48 and (policy.letter ~= 'q' or level < policy.capacity)
    fits = has_place and level - divmod(policy.latest_turn - at, count, fraction, period) <= room
  end

  if fits and amount > 0 then
    if policy.margin then
      -- A lease's margin counts as refunded, so that no refund of an earlier charge can take it away.
      level, refunded = math.max(level, policy.margin), math.min(refunded + policy.margin, 2 ^ 52)
    end
    if policy.turn and policy.turn > at and level <= divmod(policy.turn - 1 - at, count, fraction, period) then
      -- A hit with a later turn must not drain before it goes, so the bucket is filled to last until then.
      local lasting, rest = divmod(policy.turn - at, count, period - 1, period)
      level, fraction = math.min(lasting, 2 ^ 48 - 1 - amount), period - 1 - rest
    end
    level = level + amount
  elseif fits and amount < 0 then
    local units = policy.charge and refundable(policy, -amount, at, level, refunded) or -amount
    level, refunded = level - units, math.min(refunded + units, 2 ^ 52)
  end
  if level <= 0 then level, fraction, refunded = 0, 0, 0 end

  local ends = 0
  if level > 0 then
    -- Only the key's expiry hangs on this, so it may be a microsecond late.
    local span = (level * period - fraction) / (count > 0 and count or 1) + 1
    ends = at + (span - span % 1)
  end
  return fits, usage, ends, level, fraction, (refunded > 0 or has_refunded) and struct.pack('<d', refunded)
end

return bucket
