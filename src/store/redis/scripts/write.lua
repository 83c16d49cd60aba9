-- Writes each cell whose header is still the expected one.
--
-- KEYS     the cells
-- ARGV[1]  the time (ms) after which the callers have given up, so that nothing may be written
-- ARGV[2]  'write', or 'force', which also writes when Redis is out of memory
-- then for each key: the expected header ('' for none), the head of the new value, its deadline
--          (ms; '' to keep it), and what its form adds
-- last     a letter for each key's form:
--   s  set: the head is the whole value; '' deletes
--   h  head: the rest of the value stays
--   k  keep: the same, and the deadline is left out since it stays too
--   p  patch: like h, but for the pieces that follow: their number, then each one's offset and bytes
--   t  tail: like p, after one more argument: how many of its last bytes the value keeps
--
-- Returns the time (ms; 0 if unknown) and, unless it is too late, for each key one of: 1 for
-- written, the current value for a conflict, or an error.

local call, keys, args = redis.pcall, KEYS, ARGV

local now = 0
local time = call('TIME')
if not time.err then
  now = time[1] * 1000 + math.floor(time[2] / 1000)
else
  -- Some services deny TIME to scripts. A key's expiry tells the time too.
  local borrowed = call('SET', keys[1], '', 'PX', '1000', 'NX')
  local expires, left = call('PEXPIRETIME', keys[1]), call('PTTL', keys[1])
  if type(expires) == 'number' and type(left) == 'number' and left > 0 then
    now = expires - left
  end
  if borrowed and borrowed.ok then
    call('DEL', keys[1])
  end
end

local results = { now }
if now > tonumber(args[1]) then
  return results
end

local forced = args[2] == 'force'
local at, forms = 3, args[#args]
for i = 1, #keys do
  local key, expected, head, form = keys[i], args[at], args[at + 1], string.sub(forms, i, i)
  local deadline, tail, pieces = ''
  at = at + 2
  if form ~= 'k' then
    deadline, at = args[at], at + 1
    if form == 't' then
      tail, at = tonumber(args[at]), at + 1
    end
    if form == 'p' or tail then
      pieces, at = at + 1, at + 1 + 2 * args[at]
    end
  end

  local result = call('GETRANGE', key, '0', '24')
  if result == expected then
    if forced and head ~= '' then
      -- This is allowed when memory is full, and so is whatever a script writes after it.
      call('PEXPIREAT', key, deadline)
    end
    if form == 's' then
      result = head == '' and call('DEL', key) or call('SET', key, head, 'PXAT', deadline)
    elseif tail then
      -- Growing a value in place would make Redis double its memory.
      local old, parts, length = call('GET', key), { head }, #head
      if type(old) == 'string' then
        for piece = pieces, at - 1, 2 do
          parts[#parts + 1] = string.sub(old, length + 1, args[piece])
          parts[#parts + 1] = args[piece + 1]
          length = args[piece] + #args[piece + 1]
        end
        parts[#parts + 1] = string.sub(old, #old - tail + 1)
        result = call('SET', key, table.concat(parts), 'PXAT', deadline)
      else
        result = old
      end
    else
      result = call('SETRANGE', key, '0', head)
      if type(result) == 'number' then
        -- A value no longer than its head may be new: a deadline in the past has just deleted it.
        local is_whole = result == #head
        if pieces and not is_whole then
          for piece = pieces, at - 1, 2 do
            call('SETRANGE', key, args[piece], args[piece + 1])
          end
        end
        if deadline ~= '' and (is_whole or not forced) then
          call('PEXPIREAT', key, deadline)
        end
      end
    end
    results[i + 1] = type(result) == 'table' and result.err and result or 1
  elseif type(result) ~= 'string' then
    results[i + 1] = result
  elseif head ~= '' and result == string.sub(head, 1, 25) then
    -- This write is sent again after a lost reply. WAIT covers only what its own connection wrote.
    if forced then
      call('PEXPIREAT', key, deadline)
    end
    results[i + 1] = 1
  else
    results[i + 1] = call('GET', key) or ''
  end
end
return results
