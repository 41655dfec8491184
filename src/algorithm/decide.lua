-- Sits in the middle of each algorithm. From `fits`, it sets the `amount` to add or give back.
fits = fits and possible == 1 and blocked <= now
if pass == WRITE and (fits and op <= LEASE or op == ADJUST or op == RESOLVE) then
  amount = cost < MAX_USAGE - used and cost or MAX_USAGE - used
  if amount < 0 and charged_at > 0 and charged_at < opened then amount = 0 end
  if op == LEASE then
    -- A bucket is first raised to what drains during a lease, since its permits are spent late.
    local wanted, least = unpack('<dd', request, #request - 15)
    local raised = used > least and used or least
    local ahead = math.min(wanted, math.floor((capacity - raised - cost) / 16))
    -- The margin counts as given back, so that no refund of an earlier charge can take it away.
    if ahead > 0 then used, amount, given_back = raised, cost + ahead, given_back + least end
  end
  changing = amount ~= 0
  if changing and usage == 0 then opened = at end
end
