-- The ways in which a counter's stored `block` changes. Each function takes the old one, the time, whether
-- the hit fitted and the policy, and gives the new one.
--
-- Above zero, it is when a block ends. Below zero there is no block, and it packs the number of tentative
-- charges with a deadline for them, as -(seconds * 65536 + number). A Cluster may yet give those back, so
-- until then a denial earns no penalty.

local function tentative_charges(block, now)
  return block < 0 and -block / 65536 * 1000000 > now and -block % 65536 or 0
end

-- The first denial starts the penalty, unless the cost could never fit. A tentative charge is counted.
local function on_charge(block, now, fits, policy)
  local tentative = tentative_charges(block, now)
  if fits and policy.tentative then
    local deadline = math.floor(now / 1000000) + 3 -- By then its caller has resolved it, or is dead.
    return -(deadline * 65536 + tentative + 1)
  end
  if not fits and policy.penalty and policy.room >= 0 and block <= now and tentative == 0 then
    return now + policy.penalty
  end
  return block
end

-- A tentative charge has been kept or given back.
local function on_resolve(block, now)
  return tentative_charges(block, now) > 0 and block + 1 or block
end

-- A block is asked for. It never shortens one.
local function on_block(block, now, _, policy)
  return policy.block_for > 0 and math.max(block, now + policy.block_for) or block
end

return on_charge, on_resolve, on_block
