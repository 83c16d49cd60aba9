-- Moves due jobs to the stream, a bounded amount at a time.
--
-- KEYS  the stream; the delayed jobs; the dead letters; the wakeup stream
--
-- Returns the time (ms) until the next job is due: 0 if one is due already, nil if there is none.

local MAX_JOBS, MAX_BYTES = 200, 1024 * 1024
local ready, delayed, dead, wakeup = unpack(KEYS)

-- While a slot migrates, Cluster refuses a command on several keys if one of them is missing.
-- So all are made to exist: the set keeps an empty member that is never due.
for _, stream in ipairs({ ready, dead }) do
  if call('EXISTS', stream) == 0 then
    ignore_memory_limit(ready)
    call('XADD', stream, 'MAXLEN', 0, '*', '', '')
  end
end
-- Its entry also shows a shared read that it reaches this queue.
if call('XLEN', wakeup) == 0 then
  ignore_memory_limit(ready)
  wake_workers(wakeup)
end
if not call('ZSCORE', delayed, '') then
  ignore_memory_limit(ready)
  call('ZADD', delayed, '+inf', '')
end

local time, bytes = now(), 0
for _ = 1, MAX_JOBS do
  local job, due = unpack(call('ZRANGE', delayed, 0, 0, 'WITHSCORES'))
  if job == '' then
    return false
  end
  local wait = tonumber(due) - time
  if wait > 0 then
    return math.ceil(wait)
  end
  if bytes == 0 then
    ignore_memory_limit(ready)
  end
  call('XADD', ready, '*', 'job', job)
  call('ZREM', delayed, job)
  bytes = bytes + #job
  if bytes >= MAX_BYTES then
    break
  end
end
return 0
