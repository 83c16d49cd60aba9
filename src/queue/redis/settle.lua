-- Deletes an entry and puts its job where it goes next, if the consumer still holds it.
--
-- KEYS  the stream; then for 'dead' the dead letters, and for 'delay' the delayed jobs, the wakeup
--       stream and, if there is a bound, the retries
-- ARGV  the consumer; the entry's id; the first bytes of its job; then one of
--         'done'
--         'return', the job
--         'delay', the job, the delay (ms), the most jobs that may be in backoff or ''
--         'dead', the job, the note
--
-- Returns how many jobs in backoff it dropped.

local ready, consumer, id, start, verb, job, detail, bound = KEYS[1], unpack(ARGV)

-- The delayed set also holds jobs that must stay, so those in backoff are listed in a second one.
-- The job that is due last goes, since it is among those that failed most often.
local function bound_retries(delayed, retries, due)
  local time = string.format('%.0f', math.floor(now()))
  call('ZADD', retries, due, job)
  for _, ended in ipairs(call('ZRANGE', retries, '-inf', time, 'BYSCORE', 'LIMIT', 0, MAX_DROPPED)) do
    call('ZREM', retries, ended)
  end
  local last, last_due = unpack(call('ZRANGE', retries, -1, -1, 'WITHSCORES'))
  if not last then
    return 0
  end
  call('PEXPIREAT', retries, string.format('%.0f', last_due))
  if call('ZCOUNT', retries, '(' .. time, '+inf') <= tonumber(bound) then
    return 0
  end
  call('ZREM', retries, last)
  return call('ZREM', delayed, last)
end

if not holds(ready, consumer, id) then
  return 0
end
-- In a failover, both masters can give out one id, each for another job.
local entry = call('XRANGE', ready, id, id)[1]
if entry and string.sub(fields(entry[2]).job or '', 1, #start) ~= start then
  return 0
end

local dropped = 0
if verb ~= 'done' then
  ignore_memory_limit(ready)
end
if verb == 'return' then
  call('XADD', ready, '*', 'job', job)
elseif verb == 'delay' then
  local due = delay(KEYS[2], KEYS[3], job, detail)
  dropped = KEYS[4] and bound_retries(KEYS[2], KEYS[4], due) or 0
elseif verb == 'dead' then
  call('XADD', KEYS[2], '*', 'job', job, 'note', detail)
end
call('XDEL', ready, id)
call('XACK', ready, GROUP, id)
return dropped
