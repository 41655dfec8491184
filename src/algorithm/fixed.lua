-- Fixed windows: aligned to the clock or the calendar, or opened by the first hit. The twin of fixed.rs.

-- Brings a counter that was written at `stamp` up to the time `at`, and adds `amount` if its usage is at
-- most `room`. Gives whether it was, that usage, when all usage will be gone, and the two numbers to store.
local function fixed(policy, amount, room, at, stamp, used, window_end)
  local period, is_aligned, is_running = policy.period, policy.letter == 'f', used > 0 and at < window_end
  -- A window that has begun runs to its end, whatever starting day or time zone this caller has. Only a
  -- counter's name can bring it another period, which applies at once. The eighth allows for long months.
  local could_be_its_own = period >= 86400e6 and window_end - at <= period + period / 8
  if not is_running or is_aligned and not could_be_its_own then
    local start = is_aligned and at - at % period or at
    window_end = start + period
    if policy.calendar then
      -- These are the starts of four periods around the caller's clock. This server's clock picks among them.
      start, window_end = 0, at + period
      for index = 4, 1, -1 do
        local boundary = policy.calendar[index]
        if at < boundary then window_end = boundary elseif start < boundary then start = boundary end
      end
    end
    if not is_running or stamp < start then used = 0 end
  end

  local usage, fits = used, used <= room
  if fits then used = used + amount end
  if used <= 0 then return fits, usage, 0, 0, window_end end
  return fits, usage, window_end, used, window_end
end

return fixed
