-- Restarts the lease of each entry that the consumer still holds.
--
-- KEYS  the stream
-- ARGV  the consumer; then the entries' ids
--
-- Returns, for each entry, 'renewed', 'reassigned' or 'missing'.

local ready, consumer, statuses = KEYS[1], ARGV[1], {}
for i = 2, #ARGV do
  local id = ARGV[i]
  if holds(ready, consumer, id) then
    call('XCLAIM', ready, GROUP, consumer, 0, id, 'JUSTID')
    statuses[i - 1] = 'renewed'
  else
    statuses[i - 1] = #call('XRANGE', ready, id, id) == 1 and 'reassigned' or 'missing'
  end
end
return statuses
