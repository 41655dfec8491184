-- Charges one counter if the cost fits, and takes more units ahead for the caller's host to spend: as many
-- as `policy.wanted`, and at most a sixteenth of what remains. Replies with the counter's record, and then
-- their number as a double.
--
-- A bucket drains those units before the host spends them. To make up for it, bucket.lua first raises the
-- level to `policy.margin`, which is what drains during a lease.
local read_policy, update = ...

local key, policy, now = KEYS[1], read_policy(ARGV[1])
local _, fits, value, usage = update('check', policy, key, nil, now)
local ahead = fits and math.min(policy.wanted, math.floor((policy.room - math.max(usage, policy.margin)) / 16)) or 0
if ahead <= 0 then ahead, policy.margin = 0, nil end
return update('charge', policy, key, value, now, policy.cost + ahead) .. struct.pack('<d', ahead)
