-- Writes the counter with a TTL that covers its usage and its block.
if ends > at + MAX_LIFETIME then ends = at + MAX_LIFETIME end
if blocked > ends then ends = blocked end
if ends <= now then
  call('DEL', key)
else
  local is_extended = ends > expires * 1000
  if is_extended then
    -- Setting a TTL costs as much as the write, so a busy key's gets up to a second to spare.
    if expires > 0 and changing and (algorithm == SLIDING or algorithm > UNALIGNED) then
      ends = ends + (period < 16000000 and period / 16 or 998000)
    end
    expires = ends / 1000
    expires = expires + -expires % 1
  end
  header = pack(layout, 1, stamp, blocked, opened, kept_used or used, kept_extra or extra, expires,
    head, tail, slots, oldest, before_oldest)
  if body or value == '' then
    call('SET', key, body and header .. body or header, 'PXAT', format('%d', expires))
  else
    call('SETRANGE', key, '0', header)
    if is_extended then call('PEXPIREAT', key, format('%d', expires)) end
  end
end
