-- Charges one counter, whose policy has no penalty, if the cost fits. Replies with the counter's record,
-- which is its state and whether the cost fitted.
local read_policy, update = ...

local policy, now = read_policy(ARGV[1])
local record = update('charge', policy, KEYS[1], nil, now, policy.cost)
return record
