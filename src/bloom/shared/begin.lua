-- Gives the next generation, which is made anew unless there is one of this shape. Follows layout.lua.
--
-- ARGV[1]  the generation's size in bytes
-- ARGV[2]  its number of hashes
-- ARGV[3]  the filter's deadline (ms), if it has no live generation
-- ARGV[4]  the least id that a new generation may have

local bytes, hashes = tonumber(ARGV[1]), tonumber(ARGV[2])
if next.bytes ~= bytes or next.hashes ~= hashes then
  local id = math.max(tonumber(ARGV[4]), live.id + 1, next.id + 1)
  next = { id = id, bytes = bytes, hashes = hashes }
  if live == NONE then
    deadline = tonumber(ARGV[3])
  end
  save(read(live, 0, live.bytes))
end
return answer(next)
