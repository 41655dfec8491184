-- Writes the counter with a TTL that covers its usage and its block, in as few commands as can be.
local latest = at + 315360000000000
if ends > latest then ends = latest end
if blocked > ends then ends = blocked end
if ends <= now then
  call('DEL', key)
else
  local millisecond = (ends + -ends % 1000) / 1000
  local header = pack(HEADER, 1, stamp, blocked, opened, kept_used or used, kept_extra or extra, millisecond)
  if log then header = header .. log end
  if not body and (millisecond == expires or #value == PAGE_BYTES) then
    call('SETRANGE', key, '0', header)
    if millisecond ~= expires then call('PEXPIREAT', key, string.format('%d', millisecond)) end
  else
    body = body or #value > #header and sub(value, #header + 1)
    call('SET', key, body and header .. body or header, 'PXAT', string.format('%d', millisecond))
  end
end
