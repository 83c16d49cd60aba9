-- Gives an overdue entry to another consumer, unless its lease has been restarted.
--
-- KEYS  the stream
-- ARGV  the new consumer; the entry's id; how long (ms) it had been idle when it was found
--
-- Returns a list of the entry, or an empty one.

local ready, consumer, id, idle = KEYS[1], unpack(ARGV)
if not group(ready) then
  return {}
end

-- Redis 6.2 and 7 disagree on claiming an entry that someone has deleted, so none is claimed.
local entry = call('XRANGE', ready, id, id)
if #entry == 0 then
  call('XACK', ready, GROUP, id)
  return {}
end
return #call('XCLAIM', ready, GROUP, consumer, idle, id, 'JUSTID') == 1 and entry or {}
