-- Makes the next generation the live one, and gives nothing. Follows layout.lua.
--
-- ARGV[1]  the id that the next generation must have
-- ARGV[2]  the filter's new deadline (ms)

if next.id == tonumber(ARGV[1]) then
  local bits = read(next, 0, next.bytes)
  live, next, deadline = next, NONE, tonumber(ARGV[2])
  save(bits)
end
return answer()
