-- Changes counters whatever their limit, and then reads them: a peek, an adjustment, a refund, a block or a
-- reset. Replies with the counters' records.
--
-- A policy says what to do: `reset`, add its `amount`, `block_for` a time, or `resolve` a tentative charge.
-- One that says nothing is only read.
local read_policy, update, adjust, on_resolve, on_block = ...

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
    values[key] = adjust(policy, key, nil, now, amount, reblock)
  end
end

local records = {}
for index, key in ipairs(KEYS) do
  records[index] = update('read', policies[index], key, values[key], now)
end
return table.concat(records)
