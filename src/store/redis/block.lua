-- Blocks and penalties. Below zero, `blocked` counts the tentative charges that a Cluster may yet give
-- back, as -(deadline in seconds * 65536 + count). While there are any, a denial earns no penalty.
local tentative = blocked < 0 and -blocked / 65536 * 1000000 > now and -blocked % 65536 or 0
if op == BLOCK then
  if span > 0 and now + span > blocked then blocked = now + span end
elseif op == RESOLVE then
  if pass == WRITE and tentative > 0 then blocked = blocked + 1 end
elseif op <= TENTATIVE and not fits then
  if penalty > 0 and possible == 1 and blocked <= now and tentative == 0 then blocked = now + penalty end
elseif op == TENTATIVE and pass == WRITE then
  blocked = -((math.floor(now / 1000000) + 3) * 65536 + tentative + 1)
end
