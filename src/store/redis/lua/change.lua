-- Changes counters whatever their limit, and then reads them: a peek, an adjustment, a refund, a block or a
-- reset. Replies with the counters' records.
--
-- A policy says what to do: `reset`, add its `amount`, `block_for` a time, or `resolve` a tentative charge.
-- One that says nothing is only read.
local read_policy, update, on_resolve, on_block = ...

local policies, values, now = {}, {}, nil
for index, key in ipairs(KEYS) do
  local policy
  policy, now = read_policy(ARGV[index], now)
  policies[index] = policy

  local amount, reblock = policy.amount or 0, policy.block_for and on_block or policy.resolve and on_resolve
  if policy.reset then
    redis.call('DEL', key)
    values[key] = ''
  elseif amount ~= 0 or reblock then
    if amount > 0 then
      -- Usage stops growing at 2^48 - 1, which keeps every sum exact.
      local _, _, value, usage = update(policy, key, nil, now, nil, math.huge)
      values[key], amount = value, math.max(math.min(amount, 2 ^ 48 - 1 - usage), 0)
    end
    values[key] = select(3, update(policy, key, values[key], now, amount, math.huge, reblock))
  end
end

local records = {}
for index, key in ipairs(KEYS) do
  records[index] = update(policies[index], key, values[key], now, 0, policies[index].room)
end
return table.concat(records)
