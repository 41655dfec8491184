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
    local record, fits, value = update(policy.follows and 'read' or 'check', policy, KEYS[place], nil, now)
    records[place], all_fit = record, all_fit and fits
    values[index] = fits and value or nil -- Only a counter that had room is not fetched again.
  end

  -- Now either all are charged, or those that had no room are tried in earnest, which earns their penalty.
  for index = 1, #ARGV do
    local policy, place, had_room = policies[index], group + index, values[index] ~= nil
    if not (had_room and policy.follows) then
      local mode = had_room and not all_fit and 'read' or 'charge'
      local reblock = mode == 'charge' and on_charge
      records[place] = update(mode, policy, KEYS[place], values[index], now, policy.cost, reblock)
    end
  end
end
return table.concat(records)
