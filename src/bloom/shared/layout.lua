-- The start of every Bloom filter script: reads the header of the filter at KEYS[1].
--
--   version (1) | 'blm' | history (40) | deadline (6) | live generation | next generation | live bits | next bits
--   a generation: id (7) | bytes (4) | hashes (1), all zero if there is none
--
-- Every script returns the version of a filter that is newer than this code, or else
-- { history, live generation, deadline, the generation it gives, the bits it gives }.
-- A generation is { id, bytes, hashes }.

local HEADER, HEADER_LEN, ITEM_LEN = '>Bc3c40I6I7I4BI7I4B', 74, 15
local NONE = { id = 0, bytes = 0, hashes = 0 }
local key = KEYS[1]

-- A restart and a promotion may each have lost an add, so a filter counts only within the history
-- that it was built in. That is the replication id, which both of them change.
local info = redis.pcall('INFO', 'replication')
info = type(info) == 'string' and info or ''
if string.find(info, 'role:slave', 1, true) then
  return redis.error_reply('READONLY a replica may lag behind')
end
local history = string.match(info, 'master_replid:(%x+)')
if not history or #history ~= 40 then
  -- Some services deny INFO or cut it short. Redis and Valkey, known by their debugger, keep one
  -- Lua state at an address that is random for each process, so that tells processes apart too.
  -- Other servers may make a state for each call, and get one history for ever.
  local process = redis.breakpoint and tostring(redis) .. tostring(redis.call) or ''
  history = '~' .. string.sub(redis.sha1hex(process), 2)
end

local live, next, deadline = NONE, NONE, 0
local header = redis.pcall('GETRANGE', key, 0, HEADER_LEN - 1)
if type(header) == 'string' and string.sub(header, 2, 4) == 'blm' then
  if string.byte(header) > 1 then
    return string.byte(header)
  end
  if #header == HEADER_LEN then
    local f = { struct.unpack(HEADER, header) }
    if f[1] == 1 and f[3] == history and redis.call('STRLEN', key) == HEADER_LEN + f[6] + f[9] then
      deadline = f[4]
      live = f[6] > 0 and { id = f[5], bytes = f[6], hashes = f[7] } or NONE
      next = f[9] > 0 and { id = f[8], bytes = f[9], hashes = f[10] } or NONE
    end
  end
end

local function start(generation)
  return generation == live and HEADER_LEN or HEADER_LEN + live.bytes
end

local function read(generation, offset, length)
  local from = start(generation) + offset
  length = math.min(length, generation.bytes - offset)
  return length > 0 and redis.call('GETRANGE', key, from, from + length - 1) or ''
end

-- Where the i-th bit of the item with fingerprint a, b, c is.
local function position(generation, i, a, b, c)
  return start(generation) * 8 + (a + i * b + i * i * c) % (generation.bytes * 8)
end

-- Stores the header and the live generation, with an empty next generation behind them.
local function save(live_bits)
  local packed = struct.pack(HEADER, 1, 'blm', history, deadline,
    live.id, live.bytes, live.hashes, next.id, next.bytes, next.hashes)
  redis.call('SET', key, packed .. live_bits, 'PXAT', deadline)
  if next ~= NONE and redis.call('EXISTS', key) == 1 then
    redis.call('SETRANGE', key, start(next) + next.bytes - 1, '\0')
  end
end

local function answer(generation, bits)
  local function list(p)
    return { p.id, p.bytes, p.hashes }
  end
  return { history, list(live), deadline, list(generation or NONE), bits or '' }
end

