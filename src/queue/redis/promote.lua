-- Moves due jobs to the stream, a bounded amount at a time.
--
-- KEYS  the stream; the delayed jobs; the dead letters; the wakeup stream
-- ARGV  the longest wait (ms) to return
--
-- Returns the time (ms) until the next job is due: 0 if one is due already.

local MAX_JOBS, MAX_BYTES = 200, 1024 * 1024
local ready, delayed, longest = KEYS[1], KEYS[2], tonumber(ARGV[1])

-- While a slot migrates, Cluster refuses a command on several keys if one of them is missing.
-- So all are made to exist: the set keeps an empty member that is never due.
for _, stream in ipairs({ ready, KEYS[3], KEYS[4] }) do
  if call('EXISTS', stream) == 0 then
    ignore_memory_limit(ready)
    call('XADD', stream, 'MAXLEN', 0, '*', '', '')
  end
end
if not call('ZSCORE', delayed, '') then
  ignore_memory_limit(ready)
  call('ZADD', delayed, '+inf', '')
end

local time, bytes = now(), 0
for _ = 1, MAX_JOBS do
  local job, due = unpack(call('ZRANGE', delayed, 0, 0, 'WITHSCORES'))
  local wait = job == '' and longest or tonumber(due) - time
  if wait > 0 then
    return math.min(math.ceil(wait), longest)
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
