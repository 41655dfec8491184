-- Charges a group of counters, one for each policy, all or nothing. More keys than policies are further
-- groups, each decided on its own. Replies with the counters' records.
--
-- A policy that `follows` names the same counter as another, which charges it. It is only checked.
-- `on_charge` starts penalties, and is nil for a call that has none.
local read_policy, update, on_charge = ...

-- The nils make room for a usual call, since growing a list costs more than a charge.
local policies, values, records, now = { nil, nil, nil, nil }, { nil, nil, nil, nil }, { nil, nil, nil, nil }, nil
for index = 1, #ARGV do
  policies[index], now = read_policy(ARGV[index], now)
end

for group = 0, #KEYS - 1, #ARGV do
  local all_fit = true
  for index = 1, #ARGV do
    local policy, place = policies[index], group + index
    local record, fits, value = update(policy, KEYS[place], nil, now, policy.follows and 0, policy.room)
    records[place], values[index], all_fit = record, fits and value, all_fit and fits
  end

  -- Now either all are charged, or those that denied are tried in earnest, which earns their penalty.
  for index = 1, #ARGV do
    local policy, place, value = policies[index], group + index, values[index]
    if not value or all_fit and not policy.follows then
      records[place] = update(policy, KEYS[place], value, now, policy.cost, policy.room, on_charge)
    elseif not policy.follows then
      records[place] = update(policy, KEYS[place], value, now, 0, policy.room)
    end
  end
end
return table.concat(records)
