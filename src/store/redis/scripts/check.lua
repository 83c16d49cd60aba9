-- Tells whether each cell is unchanged.
--
-- KEYS  the cells
-- ARGV  for each, the expected header ('' for none)
--
-- Returns for each key one of: 1 for unchanged, the current value, or an error.

local results = {}
for i, key in ipairs(KEYS) do
  results[i] = redis.pcall('GETRANGE', key, '0', '24') == ARGV[i] and 1 or redis.pcall('GET', key) or ''
end
return results
