-- The twin of approximate.rs. `extra` is the previous window's count.
local start = at - at % period
if stamp < start then
  used, extra = 0, stamp >= start - period and used or 0
end
usage = used
if extra > 0 then
  --#include divmod.lua
  usage = used + extra - divmod(extra, at - start, 0, period)
end
fits = usage + cost <= capacity

--#include decide.lua

if changing then
  if amount >= 0 or charged_at >= start then
    used = used + amount
  elseif charged_at == 0 then
    used, extra = used + amount, extra + math.min(used + amount, 0)
  elseif charged_at >= start - period then
    extra = extra + amount
  end
  if used < 0 then used = 0 end
  if extra < 0 then extra = 0 end
  stamp = at
end
ends = used > 0 and start + 2 * period or extra > 0 and start + period or 0
