-- Reads what the caller sent: one argument for each policy of the call. wire.rs packs them.
--
-- Every policy has:
--   letter, algorithm   which algorithm it is, and that algorithm's function
--   count, period       its rate: so many units in so many microseconds
--   capacity            the most that may be in use, such as a bucket's burst
--   cost, room          the hit fits while usage is at most `room`, which is -1 if it never can
-- Options follow by name, and the file that uses one says what it means.
local algorithms = ...

-- Gives the policy in `bytes`, and the time in microseconds: `now` if an earlier policy has settled it, else
-- a test's time, else the server's.
local function read_policy(bytes, now)
  local test_time, deadline, letter, cost, room, count, period, capacity, offset =
    struct.unpack('<ddc1ddddd', bytes)
  if not now and test_time == 0 then
    local time = redis.pcall('TIME')
    now = (time[1] or error('NOTIME', 0)) * 1000000 + time[2]
  end
  now = now or test_time

  local policy = {
    algorithm = algorithms[letter], letter = letter,
    cost = cost, room = room, count = count, period = period, capacity = capacity,
  }
  -- Past the deadline the caller has gone on without an answer. With no room and no options, nothing changes.
  if now > deadline then
    policy.room = -1
    return policy, now
  end
  while offset <= #bytes do
    local name, is_list, first, second, third, fourth
    name, is_list, first, offset = struct.unpack('<sBd', bytes, offset)
    if is_list == 1 then second, third, fourth, offset = struct.unpack('<ddd', bytes, offset) end
    policy[name] = is_list == 1 and { first, second, third, fourth } or first
  end
  if policy.max_wait then policy.latest_turn = now + policy.max_wait end
  return policy, now
end

return read_policy
