-- Deletes an entry and puts its job where it goes next, if the consumer still holds it.
--
-- KEYS  the stream; then the delayed jobs for 'delay', or the dead letters for 'dead'
-- ARGV  the consumer; the entry's id; the first bytes of its job; then one of
--         'done'
--         'return', the job
--         'delay', the job, the delay (ms)
--         'dead', the job, the note
--
-- Returns 1, or 0 if the consumer does not hold the entry.

local ready, consumer, id, start, verb, job, detail = KEYS[1], unpack(ARGV)
if not holds(ready, consumer, id) then
  return 0
end
-- In a failover, both masters can give out one id, each for another job.
local entry = call('XRANGE', ready, id, id)[1]
if entry and string.sub(fields(entry[2]).job or '', 1, #start) ~= start then
  return 0
end

if verb ~= 'done' then
  ignore_memory_limit(ready)
end
if verb == 'return' then
  call('XADD', ready, '*', 'job', job)
elseif verb == 'delay' then
  delay(KEYS[2], job, detail)
elseif verb == 'dead' then
  call('XADD', KEYS[2], '*', 'job', job, 'note', detail)
end
call('XDEL', ready, id)
return call('XACK', ready, GROUP, id)
