-- Adds a waiting job.
--
-- KEYS  the stream
-- ARGV  the job; the most jobs that may wait, or ''
--
-- Returns how many of the oldest waiting jobs it dropped.

local late = too_late()
if late then
  return late
end

local ready, bound = KEYS[1], tonumber(ARGV[2])
call('XADD', ready, '*', 'job', ARGV[1])

local excess = bound and call('XLEN', ready) - bound or 0
if excess <= 0 then
  return 0
end
-- Running jobs lie in the stream too, before the waiting ones, and they stay.
local info = group(ready)
excess = math.min(excess - (info and info.pending or 0), MAX_DROPPED)
if excess <= 0 then
  return 0
end
local oldest = call('XRANGE', ready, info and '(' .. info['last-delivered-id'] or '-', '+', 'COUNT', excess)
for _, entry in ipairs(oldest) do
  call('XDEL', ready, entry[1])
end
return #oldest
