-- Gives the live generation if it has the item. Follows layout.lua.
--
-- ARGV[1]  the item's fingerprint, or nothing to ask for the state alone

if not ARGV[1] then
  return answer()
end
local a, b, c = struct.unpack('>I5I5I5', ARGV[1])
for i = 0, live.hashes - 1 do
  if redis.call('GETBIT', key, position(live, i, a, b, c)) == 0 then
    return answer()
  end
end
return answer(live)
