-- Sets the items' bits in each generation that there is, and gives nothing. Follows layout.lua.
--
-- ARGV[1]  the items' fingerprints, one after the other

if live == NONE and next == NONE then
  -- A filter from another server misses this add, and its slot may move back there.
  redis.call('DEL', key)
  return answer()
end
-- This is allowed when memory is full, and so is whatever a script writes after it.
redis.call('PEXPIREAT', key, deadline)
if redis.call('EXISTS', key) == 0 then
  return answer()
end
for at = 1, #ARGV[1], ITEM_LEN do
  local a, b, c = struct.unpack('>I5I5I5', ARGV[1], at)
  for _, generation in ipairs({ live, next }) do
    for i = 0, generation.hashes - 1 do
      redis.call('SETBIT', key, position(generation, i, a, b, c), 1)
    end
  end
end
return answer()
