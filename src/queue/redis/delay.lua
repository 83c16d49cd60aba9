-- Adds a delayed job.
--
-- KEYS  the delayed jobs; the wakeup stream
-- ARGV  the delay (ms); the job; the most jobs that may be overdue, or ''
--
-- Returns how many of the longest overdue jobs it dropped.

local late = too_late()
if late then
  return late
end

local delayed, wakeup, job, bound = KEYS[1], KEYS[2], ARGV[2], tonumber(ARGV[3])
delay(delayed, wakeup, job, ARGV[1])

local excess = bound and call('ZCOUNT', delayed, '-inf', string.format('%.0f', math.floor(now()))) - bound or 0
if excess <= 0 then
  return 0
end
return call('ZREM', delayed, unpack(call('ZRANGE', delayed, 0, math.min(excess, MAX_DROPPED) - 1)))
