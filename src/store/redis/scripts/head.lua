-- Reads the start of each cell.
--
-- KEYS  the cells
-- ARGV  for each, the offset of the last byte to read
--
-- Returns the bytes for each key: '' where there is no string, as MGET would have it.

local results = {}
for i, key in ipairs(KEYS) do
  local head = redis.pcall('GETRANGE', key, '0', ARGV[i])
  results[i] = head.err and string.find(head.err, 'WRONGTYPE') and '' or head
end
return results
