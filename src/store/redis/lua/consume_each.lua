-- Charges each key's counter on its own, under one policy that has no penalty. Replies with their records.
local read_policy, update = ...

local policy, now = read_policy(ARGV[1])
local cost, list = policy.cost, KEYS
-- Each record takes its key's place, which saves growing a second list.
for index = 1, #list do
  list[index] = update('charge', policy, list[index], nil, now, cost)
end
return table.concat(list)
