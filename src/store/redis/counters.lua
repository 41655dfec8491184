-- Applies one operation to groups of `size` counters, each group all or nothing. script.rs packs the
-- request and reads the reply; store/shm/counters.rs is the twin of this file.
--
-- Redis runs a script from its first line on every call, and making a function costs as much as
-- running one. So the algorithms are included in place, as statements on the locals below.
local TAKE, TENTATIVE, LEASE, ADJUST, RESOLVE, BLOCK, RESET = 1, 2, 4, 6, 7, 8, 9 -- 3 tries, 5 peeks
local SLIDING, FIXED, UNALIGNED, BUCKET, QUEUE = 1, 2, 3, 4, 5
local CHECK, WRITE, REPORT = 1, 2, 3
local HEADER, HEADER_BYTES, PAGE_BYTES, MAX_USAGE = '<BI7i7I7I6I7I6', 41, 128, 281474976710655
local call, pack, unpack, sub, keys, request = redis.call, struct.pack, struct.unpack, string.sub, KEYS, ARGV[1]

local op, size, first_pass, last_pass, stride, span, now, algorithm, follows, possible, count, period, capacity, cost =
  unpack('<BBBBBddBBBdddd', request)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end

local replies = #keys > 1 and {}
local values = size > 1 and {}
for group = 0, #keys - 1, size do
  local admitted = true
  for pass = first_pass, last_pass do
    for item = 1, size do
      local key, rule = keys[group + item], 22 + (item - 1) * stride
      if size > 1 then
        algorithm, follows, possible, count, period, capacity, cost = unpack('<BBBdddd', request, rule)
      end
      if pass ~= WRITE or follows == 0 then
        local penalty, charged_at, level, boundaries = 0, 0, 0, nil
        if stride > 35 then
          local has_calendar
          penalty, charged_at, level, has_calendar, boundaries = unpack('<dddB', request, rule + 35)
          if has_calendar == 0 then boundaries = nil end
        end
        if pass == REPORT then cost = 0 end
        if op == RESET then call('DEL', key) end

        local value = pass == WRITE and first_pass == CHECK and values[item]
          or algorithm == SLIDING and call('GETRANGE', key, '0', '127')
          or algorithm ~= SLIDING and call('GET', key)
          or ''
        if values then values[item] = value end
        local version, stamp, blocked, opened, used, extra, expires = 1, 0, 0, 0, 0, 0, 0
        if value ~= '' then
          version = 0
          if #value >= HEADER_BYTES then version, stamp, blocked, opened, used, extra, expires = unpack(HEADER, value) end
          if version ~= 1 then return redis.error_reply('RATELIMITER ' .. key .. ' is not a counter of format 1') end
        end
        local at, stored_used, stored_extra = now > stamp and now or stamp, used, extra

        -- An algorithm brings `used` and `extra` up to `at`, and sets `usage` and `fits`. If `changing`,
        -- it then adds `amount` and sets when the usage `ends`. It may set what to keep, where that is
        -- not what it reports: two header fields, a `log` header, and a new `body` after that.
        local amount, ends, changing, usage, fits, kept_used, kept_extra, log, body = 0, 0
        if algorithm == SLIDING then
          --#include sliding.lua
        elseif algorithm <= UNALIGNED then
          --#include fixed.lua
        elseif algorithm <= QUEUE then
          --#include bucket.lua
        else
          --#include approximate.lua
        end

        local stored_blocked = blocked
        if op ~= TAKE or not fits then
          --#include block.lua
        end
        if changing or blocked ~= stored_blocked then
          if not changing then kept_used, kept_extra, ends = stored_used, stored_extra, expires * 1000 end
          --#include save.lua
        end

        if not fits and op <= LEASE then admitted = false end
        local reply = pack('<dddddd', fits and amount or -1, now, at, blocked, used, extra)
        if replies then
          replies[group + item] = reply
        elseif pass == last_pass then
          return reply
        end
      end
    end
    if not admitted then break end
  end
end
return table.concat(replies)
