-- The twin of fixed.rs. `extra` is the window's end.
if algorithm == UNALIGNED then
  if used == 0 or at >= extra then used, extra = 0, at + period end
else
  local start = at - at % period
  extra = start + period
  if boundaries then
    -- The caller sent the boundaries around its own clock, and this server's picks among them.
    start, extra = 0, at + period
    for index = 0, 3 do
      local boundary = unpack('<d', request, boundaries + 8 * index)
      if at < boundary then
        extra = boundary
        break
      end
      start = boundary
    end
  end
  if stamp < start then used = 0 end
end
usage, fits = used, used + cost <= capacity

--#include decide.lua

if changing then used, stamp = used + amount, at end
if used > 0 then ends = extra else used = 0 end
