-- Goes before a script on a server that refuses TIME in scripts, and finds the server's clock to the
-- millisecond: a key is dropped at once if the expiry that it is given has come.
--
-- The last key is a spare one, and the last argument is the caller's guess in milliseconds. The better that
-- is, the fewer commands this takes.
local spare_key, guess = table.remove(KEYS), tonumber(table.remove(ARGV))

local function has_come(milliseconds)
  if math.abs(milliseconds) > 2 ^ 45 then error('NOCLOCK the server gives no time, and keys do not expire', 0) end
  redis.call('SET', spare_key, '', 'PX', '1000')
  redis.call('PEXPIREAT', spare_key, string.format('%d', milliseconds))
  return redis.call('DEL', spare_key) == 0
end

-- Stands in for the script's call of TIME, and gives what that would.
local function find_time()
  local past, future, step = guess, guess + 1, 1
  while has_come(future) do past, future, step = future, future + step, 2 * step end
  if step == 1 then
    while not has_come(past) do past, future, step = past - step, past, 2 * step end
  end
  while future - past > 1 do
    local middle = math.floor((past + future) / 2)
    if has_come(middle) then past = middle else future = middle end
  end
  return { math.floor(past / 1000), past % 1000 * 1000 }
end

return find_time
