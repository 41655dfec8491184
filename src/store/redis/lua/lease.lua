-- Charges one counter if the cost fits, and takes more units ahead for the caller's host to spend: as many
-- as `policy.wanted`, and at most a sixteenth of what remains. Replies with their number, as a double, and
-- then the counter's record.
--
-- A bucket is first raised to `policy.margin`, what drains during a lease, since those units are spent late.
local read_policy, update = ...

local key, policy, now = KEYS[1], read_policy(ARGV[1])
local _, fits, value, usage = update(policy, key, nil, now, nil, policy.room)
local remaining = fits and policy.room - math.max(usage, policy.margin) or 0
local ahead = math.max(math.min(policy.wanted, math.floor(remaining / 16)), 0)
if ahead == 0 then policy.margin = nil end
return struct.pack('<d', ahead) .. update(policy, key, value, now, policy.cost + ahead, policy.room)
