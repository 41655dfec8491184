-- Fixed windows: aligned to the clock or the calendar, or opened by the first hit. The twin of fixed.rs.

-- Brings a counter that was written at `stamp` up to the time `at`, and adds `amount` if its usage is at
-- most `room`. Gives whether it was, that usage, when all usage will be gone, and the two numbers to store.
local function fixed(policy, amount, room, at, stamp, used, window_end)
  local period = policy.period
  if policy.letter == 'u' then -- Unaligned.
    if used == 0 or at >= window_end then used, window_end = 0, at + period end
  else
    local start = at - at % period
    window_end = start + period
    if policy.calendar then
      -- These are the starts of periods around the caller's clock. This server's clock picks among them.
      start, window_end = 0, at + period
      for _, boundary in ipairs(policy.calendar) do
        if at < boundary then
          window_end = boundary
          break
        end
        start = boundary
      end
    end
    if stamp < start then used = 0 end
  end

  local usage, fits = used, used <= room
  if fits then used = used + amount end
  if used <= 0 then return fits, usage, 0, 0, window_end end
  return fits, usage, window_end, used, window_end
end

return fixed
