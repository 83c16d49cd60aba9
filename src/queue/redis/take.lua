-- Hands waiting jobs to a consumer, making the stream and the group if they are missing.
--
-- KEYS  the stream
-- ARGV  the consumer; the most jobs to take
--
-- Returns the entries, and the id of the last one that was handed to any consumer.

-- Jobs handed to a worker that has stopped listening would wait out a lease and lose an attempt.
local late = too_late()
if late then
  return late
end

local ready = KEYS[1]

local info = group(ready)
if not info then
  ignore_memory_limit(ready)
  -- Finished jobs are deleted, so whatever the stream holds is still to do.
  call('XGROUP', 'CREATE', ready, GROUP, '0', 'MKSTREAM')
end

local read = call('XREADGROUP', 'GROUP', GROUP, ARGV[1], 'COUNT', ARGV[2], 'STREAMS', ready, '>')
local entries = read and read[1][2] or {}
if #entries > 0 then
  return { entries, entries[#entries][1] }
end
return { entries, info and info['last-delivered-id'] or '0-0' }
