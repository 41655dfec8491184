-- Pays in what one host admitted on one counter while it could not reach Redis. ledger.rs packs the debt.
--
-- A host sends a debt until it hears that it was paid, so each unit must count once however often it comes.
-- For that a debt's totals only run on, and KEYS[2] keeps a receipt: the id of this host's newest debt on the
-- counter, and how much of it has been paid and credited.
local read_policy, update, adjust, merge = ...

local key, policy, now = KEYS[1], read_policy(ARGV[1])
-- `paid` is the total already known to be paid, and `ends` when the debt stops counting. `credit` is usage
-- from `credited_at` that the host gave back. The first `in_flight` units were sent here between `sent` and
-- `given_up`, and had no answer. Then come the hits, each a time and the running total with it.
local id, paid, ends, blocked_until, credit, credited_at, in_flight, sent, given_up, offset =
  struct.unpack('<ddddddddd', ARGV[2])

local _, _, value = update('check', policy, key, nil, now)
local receipt, last_id, last_paid, credited = redis.call('GET', KEYS[2]), 0, 0, 0
if receipt then last_id, last_paid, credited = struct.unpack('<ddd', receipt) end
if id < last_id then return '' end
if id == last_id then
  paid = math.max(paid, last_paid)
else
  -- If the counter was last written while those units were in flight, they have been charged already.
  local stamp = value ~= '' and struct.unpack('<d', value, 2) or 0
  if stamp >= sent and stamp <= given_up then paid = math.max(paid, in_flight) end
  credited = 0
end

if blocked_until > now then
  value = adjust(policy, key, value, now, 0, function(block) return math.max(block, blocked_until) end)
end
if ends <= now then return '' end

-- Credit comes first, so that it frees only what Redis had before these hits.
if credit > credited then
  policy.charged_at = credited_at
  value, credited = adjust(policy, key, value, now, credited - credit), credit
end

local hits, units = {}, 0
while offset <= #ARGV[2] do
  local time, total
  time, total, offset = struct.unpack('<dd', ARGV[2], offset)
  if total > paid then
    hits[#hits + 1], units = { time = time, units = total - paid }, units + total - paid
    paid = total
  end
end

-- A fixed window that has to be opened ends when the host's did.
policy.calendar = { ends, ends, ends, ends }
if policy.letter == 's' and units > 0 then
  policy.algorithm, policy.hits, policy.charged_at = merge, hits, hits[1].time
  adjust(policy, key, value, now, units)
else
  for _, hit in ipairs(hits) do
    policy.charged_at = hit.time
    value = adjust(policy, key, value, now, hit.units)
  end
end

redis.call('SET', KEYS[2], struct.pack('<ddd', id, paid, credited))
redis.call('PEXPIREAT', KEYS[2], string.format('%d', math.ceil(ends / 1000)))
return ''
