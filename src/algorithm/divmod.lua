-- Exact arithmetic on products that are too large for a double.

-- (a*b + c) / d and its remainder. Both are exact while the quotient is below 2^53 and d below 2^45.
local function divmod(a, b, c, d)
  local sum = a * b + c
  if sum < 2 ^ 52 then
    local remainder = sum % d
    return (sum - remainder) / d, remainder
  end
  -- Long multiplication by the base-128 digits of b keeps every term inside a double.
  local fmod = math.fmod
  local rest = fmod(a, d)
  local whole, quotient, remainder = (a - rest) / d * b, 0, 0
  for power = 7, 0, -1 do
    sum = remainder * 128 + rest * (math.floor(b / 128 ^ power) % 128)
    remainder = fmod(sum, d)
    quotient = quotient * 128 + (sum - remainder) / d
  end
  sum = remainder + c
  remainder = fmod(sum, d)
  return whole + quotient + (sum - remainder) / d, remainder
end

return divmod
