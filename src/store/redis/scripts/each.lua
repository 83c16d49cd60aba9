-- Runs one script for several callers. That script stands before this, as the function `run`.
--
-- KEYS  the keys of each call in turn; all calls have as many
-- ARGV  the number of calls, then the arguments of each in turn; all calls have as many
--
-- Returns each call's result or error. One that fails does not stop the others.

local calls, results = tonumber(ARGV[1]), {}
local keys, args = #KEYS / calls, (#ARGV - 1) / calls
for i = 1, calls do
  local own_keys = { unpack(KEYS, (i - 1) * keys + 1, i * keys) }
  local own_args = { unpack(ARGV, (i - 1) * args + 2, i * args + 1) }
  local ok, result = pcall(run, own_keys, own_args)
  if not ok and type(result) ~= 'table' then
    result = { err = tostring(result) }
  end
  results[i] = result or false
end
return results
