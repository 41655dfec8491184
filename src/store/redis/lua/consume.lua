-- Charges one counter, whose policy has no penalty, if the cost fits. Replies with its record.
local read_policy, update = ...

local policy, now = read_policy(ARGV[1])
return (update(policy, KEYS[1], nil, now, policy.cost, policy.room))
