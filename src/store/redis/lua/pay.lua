-- Pays in what one host admitted on one counter while it could not reach Redis. ledger.rs packs the debt.
--
-- A host sends a debt until it hears that it was paid, so each unit must count once however often it comes.
-- For that a debt's totals only run on, and KEYS[2] keeps a receipt: the id of this host's newest debt on the
-- counter, and the totals of its hits and of its credits that have been applied. A credit is a refund, at the
-- time of its charge.
local read_policy, update, adjust, merge = ...

-- Reads a series: the total that the host knows to be applied, and then entries, each a time and the running
-- total with it. Gives those beyond the total `applied`, the sum of their units, and the new total.
local function unapplied(bytes, applied)
  local entries, sum = {}, 0
  applied = math.max(applied, (struct.unpack('<d', bytes)))
  for offset = 9, #bytes, 16 do
    local time, total = struct.unpack('<dd', bytes, offset)
    if total > applied then
      entries[#entries + 1], sum, applied = { time = time, units = total - applied }, sum + total - applied, total
    end
  end
  return entries, sum, applied
end

local key, policy, now = KEYS[1], read_policy(ARGV[1])
-- The debt stops counting at `ends`, and the host's counter is empty at `empty_at`. The first `in_flight`
-- units were sent here between `sent` and `given_up`, and had no answer.
local id, ends, empty_at, blocked_until, in_flight, sent, given_up = struct.unpack('<ddddddd', ARGV[2])

local _, _, value = update('check', policy, key, nil, now)
local stamp, first, second = 0, 0, 0
if value ~= '' then stamp, _, _, first, second = struct.unpack('<ddddd', value, 2) end
local receipt, last_id, paid, credited = redis.call('GET', KEYS[2]), 0, 0, 0
if receipt then last_id, paid, credited = struct.unpack('<ddd', receipt) end
if id < last_id then return '' end
if id > last_id then
  -- If the counter was last written while those units were in flight, they have been charged already.
  paid, credited = stamp >= sent and stamp <= given_up and in_flight or 0, 0
end

if blocked_until > now then
  value = adjust(policy, key, value, now, 0, function(block) return math.max(block, blocked_until) end)
end
if ends <= now then return '' end

local hits, hit_units, hits_total = unapplied(ARGV[3], paid)
local credits, credit_units, credits_total = unapplied(ARGV[4], credited)
redis.call('SET', KEYS[2], struct.pack('<ddd', id, hits_total, credits_total))
redis.call('PEXPIREAT', KEYS[2], string.format('%d', math.ceil(ends / 1000)))
if hit_units + credit_units == 0 then return '' end

if policy.letter == 's' then
  -- A sliding window takes each at its own time. The amount only caps them, and 0 would write nothing.
  policy.algorithm, policy.hits, policy.credits, policy.charged_at = merge, hits, credits, hits[1] and hits[1].time
  adjust(policy, key, value, now, math.max(hit_units, 1))
elseif policy.letter == 'b' or policy.letter == 'q' then
  -- A bucket is paid as of now: no more than is left in the host's, and enough to be no emptier than that.
  local function units_from(time) return math.ceil((empty_at - math.max(time, now)) * policy.count / policy.period) end
  -- With an amount of 0 the algorithm only reads. Its third result is when this bucket will be empty.
  local _, _, drained_at = policy.algorithm(policy, 0, 0, math.max(now, stamp), stamp, first, second, value)
  local amount = math.max(math.min(hit_units - credit_units, math.max(units_from(now), 0)), units_from(drained_at))
  -- The credits go in and out again, because later refunds reckon with all that was given back.
  if amount + credit_units > 0 then
    policy.charged_at = hits[1] and hits[1].time
    value = adjust(policy, key, value, now, amount + credit_units)
  end
  policy.charged_at = nil
  adjust(policy, key, value, now, -credit_units)
else
  -- A fixed window that has to be opened ends when the host's did: that is the only boundary on offer.
  policy.calendar = { ends, ends, ends, ends }
  for _, hit in ipairs(hits) do
    policy.charged_at = hit.time
    value = adjust(policy, key, value, now, hit.units)
  end
  for _, credit in ipairs(credits) do
    policy.charged_at = credit.time
    value = adjust(policy, key, value, now, -credit.units)
  end
end
return ''
