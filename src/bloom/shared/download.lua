-- Gives bits of the live generation. Follows layout.lua.
--
-- ARGV[1]  the offset of the first byte
-- ARGV[2]  the most bytes to give

return answer(live, read(live, tonumber(ARGV[1]), tonumber(ARGV[2])))
