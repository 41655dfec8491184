-- Two clock-aligned windows, of which the previous one weighs less as the current one goes by. The twin of
-- approximate.rs.
local divmod = ...

-- Brings a counter that was written at `stamp` up to the time `at`, and adds `amount` if its usage is at
-- most `room`. Gives whether it was, that usage, when all usage will be gone, and the two numbers to store.
local function approximate(policy, amount, room, at, stamp, current, previous)
  local period = policy.period
  local start = at - at % period
  if stamp < start then
    current, previous = 0, stamp >= start - period and current or 0
  end
  local usage = current
  if previous > 0 then usage = current + previous - divmod(previous, at - start, 0, period) end

  local fits = usage <= room
  if fits and amount ~= 0 then
    -- What belongs to a charge made at `policy.charged_at` goes to that window. Anything else is added to the
    -- current one, or comes off that first.
    local charged_at = policy.charged_at
    if not charged_at then
      current, previous = current + amount, previous + math.min(current + amount, 0)
    elseif charged_at >= start then
      current = current + amount
    elseif charged_at >= start - period then
      previous = previous + amount
    end
    current, previous = math.max(current, 0), math.max(previous, 0)
  end

  local ends = current > 0 and start + 2 * period or previous > 0 and start + period or 0
  return fits, usage, ends, current, previous
end

return approximate
