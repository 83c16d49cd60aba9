-- Does what a write does, to keys that nothing else uses.
--
-- KEYS     the keys
-- ARGV[1]  nothing; 'keep', which only sets each key for a few seconds; or 'clear', which sets and
--          deletes each. These two work when memory is full, since they begin with DEL.
--
-- Returns 1, or the first error with the name of its command.

local steps = { { 'SET', '1', 'PX', '5000' }, { 'GETRANGE', '0', '0' }, { 'SETRANGE', '0', '2' }, { 'GET' },
  { 'PEXPIREAT', '1' }, { 'DEL' } }
if ARGV[1] == 'keep' then
  steps = { { 'DEL' }, steps[1] }
elseif ARGV[1] == 'clear' then
  steps = { { 'DEL' }, steps[1], { 'DEL' } }
end
for _, key in ipairs(KEYS) do
  for _, step in ipairs(steps) do
    local result = redis.pcall(step[1], key, unpack(step, 2))
    if type(result) == 'table' and result.err then
      return { err = result.err .. ' (' .. step[1] .. ' in a script)' }
    end
  end
end
return 1
