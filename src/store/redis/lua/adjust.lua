-- Changes a counter whatever its limit.
local update = ...

-- Adds `amount`, or gives usage back if it is negative. Usage stops growing at 2^48 - 1, which keeps every
-- sum exact. `value` is the counter as last seen, or nil, and `reblock` may change its block. Gives the new value.
local function adjust(policy, key, value, now, amount, reblock)
  if amount > 0 then
    local _, _, fetched, usage = update('check', policy, key, value, now)
    value, amount = fetched, math.max(math.min(amount, 2 ^ 48 - 1 - usage), 0)
  end
  local _, _, new_value = update('adjust', policy, key, value, now, amount, reblock)
  return new_value
end

return adjust
