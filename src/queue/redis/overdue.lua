-- Finds entries whose lease has run out, and removes the consumers that are gone and hold none.
-- Removing a live one would do no harm: its next read adds it again.
--
-- KEYS  the stream
-- ARGV  a consumer that is leaving, or ''
--
-- Returns up to 1,000 overdue entries, as XPENDING lists them.

local MAX_ENTRIES, DEFAULT_LEASE = 1000, 30000
local ready, overdue = KEYS[1], {}

for _, consumer in ipairs(group(ready) and call('XINFO', 'CONSUMERS', ready, GROUP) or {}) do
  consumer = fields(consumer)
  local name, room = consumer.name, MAX_ENTRIES - #overdue
  local lease = tonumber(string.match(name, '^(%d+)%-') or DEFAULT_LEASE)
  if consumer.pending == 0 then
    if consumer.idle >= lease or name == ARGV[1] then
      call('XGROUP', 'DELCONSUMER', ready, GROUP, name)
    end
  elseif room > 0 then
    for _, entry in ipairs(call('XPENDING', ready, GROUP, 'IDLE', lease, '-', '+', room, name)) do
      overdue[#overdue + 1] = entry
    end
  end
end
return overdue
