-- Counts the jobs.
--
-- KEYS  the stream; the delayed jobs; the dead letters
--
-- Returns the numbers of waiting, running, delayed and dead jobs.

local info = group(KEYS[1])
local running = info and info.pending or 0
return {
  math.max(call('XLEN', KEYS[1]) - running, 0),
  running,
  call('ZCOUNT', KEYS[2], '-inf', '(+inf'),
  call('XLEN', KEYS[3]),
}
