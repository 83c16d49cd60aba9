-- Finds entries whose lease has run out, and removes the consumers that hold none.
-- Removing a live one does no harm: its next read adds it again.
--
-- KEYS  the stream
--
-- Returns up to 1,000 overdue entries, as XPENDING lists them, or nil if no job is running.

local MAX_ENTRIES, DEFAULT_LEASE = 1000, 30000
local ready, overdue, any_running = KEYS[1], {}, false

for _, consumer in ipairs(group(ready) and call('XINFO', 'CONSUMERS', ready, GROUP) or {}) do
  consumer = fields(consumer)
  local name, room = consumer.name, MAX_ENTRIES - #overdue
  local lease = tonumber(string.match(name, '^(%d+)%-') or DEFAULT_LEASE)
  if consumer.pending == 0 then
    call('XGROUP', 'DELCONSUMER', ready, GROUP, name)
  elseif room > 0 then
    any_running = true
    for _, entry in ipairs(call('XPENDING', ready, GROUP, 'IDLE', lease, '-', '+', room, name)) do
      overdue[#overdue + 1] = entry
    end
  end
end
return any_running and overdue
