-- Turns on bits in a generation, and gives it if it still exists. Follows layout.lua.
--
-- ARGV[1]  the generation's id
-- ARGV[2]  an offset in it
-- ARGV[3]  the bits from there on, a multiple of four bytes

local id, offset, bits = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local generation = next.id == id and next or live.id == id and live
if not generation then
  return answer()
end

-- BITOP would need a second key, which Cluster may keep on another node.
local stored = read(generation, offset, #bits)
if stored ~= string.rep('\0', #bits) then
  local blocks = {}
  for at = 1, #bits, 1024 do
    local count = math.min(1024, #bits - at + 1) / 4
    local format = string.rep('i4', count)
    local ours, theirs = { struct.unpack(format, bits, at) }, { struct.unpack(format, stored, at) }
    for i = 1, count do
      ours[i] = bit.bor(ours[i], theirs[i])
    end
    blocks[#blocks + 1] = struct.pack(format, unpack(ours, 1, count))
  end
  bits = table.concat(blocks)
end
redis.call('SETRANGE', key, start(generation) + offset, bits)
return answer(generation)
