-- Stands before each of the queue's scripts.
--
-- Redis does not undo a script that fails half way, so a job is always added to its new place
-- before it is removed from the old one.

local call, GROUP = redis.call, 'workers'
-- The most jobs that one push drops, so that it stays quick however large the backlog is.
local MAX_DROPPED = 100

-- The last two arguments, which the scripts do not list, are the caller's estimate of Redis's time
-- and the time at which the caller gives up (ms).
local deadline = tonumber(table.remove(ARGV))
local estimated_time = tonumber(table.remove(ARGV))

-- Redis's time in milliseconds. Some services deny TIME to scripts.
local function now()
  local time = redis.pcall('TIME')
  return time.err and estimated_time or time[1] * 1000 + time[2] / 1000
end

-- The error to return if the call comes after its caller has given up, as after a freeze.
local function too_late()
  return now() > deadline and redis.error_reply('LATE the call arrived after its deadline')
end

-- Turns a list of alternating names and values into a table.
local function fields(list)
  local named = {}
  for i = 1, #list, 2 do
    named[list[i]] = list[i + 1]
  end
  return named
end

-- What XINFO says of the group, or nil if Redis has lost the stream or the group.
local function group(stream)
  if call('EXISTS', stream) == 1 then
    for _, info in ipairs(call('XINFO', 'GROUPS', stream)) do
      info = fields(info)
      if info.name == GROUP then
        return info
      end
    end
  end
end

local function holds(stream, consumer, id)
  local pending = redis.pcall('XPENDING', stream, GROUP, id, id, 1, consumer)
  if pending.err and not string.find(pending.err, 'NOGROUP', 1, true) then
    error(pending)
  end
  return pending[1] ~= nil
end

-- A full Redis must still be able to drain. It refuses only a script's first write, and never a
-- deletion; this one deletes nothing, since no entry can have that id.
local function ignore_memory_limit(stream)
  call('XDEL', stream, '0-0')
end

local function wake_workers(wakeup)
  call('XADD', wakeup, 'MAXLEN', 1, '*', '', '')
end

-- Returns the due time. Idle workers sleep until the first job is due, so a new first wakes them.
local function delay(delayed, wakeup, job, millis)
  local due = string.format('%.0f', math.ceil(now() + millis))
  call('ZADD', delayed, due, job)
  if call('ZRANK', delayed, job) == 0 then
    wake_workers(wakeup)
  end
  return due
end

