-- Applies one operation to groups of `size` counters, each group all or nothing. script.rs packs the
-- request and reads the reply; store/shm/counters.rs is the twin of this file.
--
-- Redis runs a script from its first line on every call, and making a function costs as much as
-- running one. So the algorithms are included in place, as statements on the locals below. Words in
-- capitals are constants from script.rs.
local call, pack, unpack, format, keys, request = redis.call, struct.pack, struct.unpack, string.format, KEYS, ARGV[1]

local op, size, first_pass, last_pass, stride, span, now, algorithm, follows, possible, count, period, capacity, cost =
  unpack('<BBBBBddBBBdddd', request)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end

local penalty, charged_at, charge, boundaries = 0, 0, nil, nil
local replies, values = #keys > 1 and {}, size > 1 and {}
for group = 0, #keys - 1, size do
  local admitted = true
  for pass = first_pass, last_pass do
    for item = 1, size do
      local key, value = keys[group + item], nil
      if values then
        algorithm, follows, possible, count, period, capacity, cost =
          unpack('<BBBdddd', request, RULES_START + (item - 1) * stride)
        if pass == WRITE and first_pass == CHECK then value = values[item] end
      end
      if follows == 0 or pass ~= WRITE then
        if stride > RULE_BYTES then
          local has_calendar
          penalty, has_calendar, charged_at, charge =
            unpack('<dBd', request, RULES_START + (item - 1) * stride + RULE_BYTES)
          boundaries = has_calendar == 1 and charge + 24
        end
        if pass == REPORT then
          cost = 0
          if op == RESET then call('DEL', key) end
        end
        if not value then
          if algorithm == SLIDING then value = call('GETRANGE', key, '0', '70') else value = call('GET', key) or '' end
          if values then values[item] = value end
        end

        local version, stamp, blocked, opened, used, extra, expires, head, tail, slots, oldest, before_oldest
        if #value == HEADER_BYTES or #value == BUCKET_HEADER_BYTES then
          version, stamp, blocked, opened, used, extra, expires = unpack(HEADER, value)
        elseif #value == LOG_START then
          version, stamp, blocked, opened, used, extra, expires, head, tail, slots, oldest, before_oldest =
            unpack(LOG_HEADER, value)
        elseif value == '' then
          version, stamp, blocked, opened, used, extra, expires = 1, 0, 0, 0, 0, 0, 0
        end
        if version ~= 1 then return redis.error_reply('RATELIMITER ' .. key .. ' is not a counter of format 1') end
        local at, stored_blocked, stored_used, stored_extra = now > stamp and now or stamp, blocked, used, extra

        -- An algorithm brings `used` and `extra` up to `at`, sets `usage` and `fits`, adds `amount` if
        -- `changing`, and sets when the usage `ends`. Where what it keeps is not what it reports, it also
        -- sets the two fields to keep, the header's `layout`, and any new `body`.
        local amount, ends, given_back, layout, changing, usage, fits, kept_used, kept_extra, body, header = 0, 0, 0, HEADER
        if algorithm == SLIDING then
          --#include sliding.lua
        elseif algorithm <= UNALIGNED then
          --#include fixed.lua
        elseif algorithm <= QUEUE then
          --#include bucket.lua
        else
          --#include approximate.lua
        end

        local keeping = changing
        if op ~= TAKE or not fits then
          --#include block.lua
          if not changing then
            -- A limit that has been tightened may need the usage for longer than its TTL.
            if op > LEASE or possible == 0 or ends < expires * 1000 then ends = expires * 1000 end
            kept_used, kept_extra, keeping = stored_used, stored_extra, blocked ~= stored_blocked or ends > expires * 1000
          end
          if not fits and op <= LEASE then admitted = false end
        end
        if keeping then
          --#include save.lua
        end

        -- After a plain charge, the header just written says all there is to say.
        if not header or kept_used or layout ~= HEADER or op ~= TAKE or at ~= now then
          header = pack(HEADER, fits and FITS or FULL, op == LEASE and amount or given_back, now, at, blocked, used, extra)
        end
        if replies then
          replies[group + item] = header
        elseif pass == last_pass then
          return header
        end
      end
    end
    if not admitted then break end
  end
end
return table.concat(replies)
