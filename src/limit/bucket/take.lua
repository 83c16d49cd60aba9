-- Adds to a bucket's debt, unless the debt is above a ceiling. `rule.rs` works out the amounts.
--
-- KEYS[1]  the bucket: version (1) | 'tb' | time (ms) | debt | parts to a token, as doubles
-- ARGV     the parts to a token; the parts paid off in a millisecond; the ceiling; what to add
--
-- Returns the version found (0 for a corrupt value, 1 for none) and, unless that is newer, the
-- debt before the addition.

local parts, rate = tonumber(ARGV[1]), tonumber(ARGV[2])
local ceiling, price = tonumber(ARGV[3]), tonumber(ARGV[4])
local LAYOUT = '>Bc2ddd'

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local version, debt, clock_fell = 1, 0, false
local stored = redis.pcall('GET', KEYS[1])
if type(stored) == 'table' and not string.find(stored.err, 'WRONGTYPE') then
  return stored
elseif stored then
  version = type(stored) == 'string' and string.sub(stored, 2, 3) == 'tb' and string.byte(stored) or 0
  if version > 1 then
    return { version }
  end
  local _, at, old_debt, old_parts
  if version == 1 and #stored == 27 then
    _, _, at, old_debt, old_parts = struct.unpack(LAYOUT, stored)
  end
  if at and at >= 0 and old_debt >= 0 and old_debt < math.huge and old_parts >= 1 then
    -- The quota may have changed since: spent tokens carry over, up to the new size.
    debt = math.min(old_debt * (parts / old_parts), parts * rate)
    debt = math.max(debt - math.max(now - at, 0) * rate, 0)
    clock_fell = at > now
  else
    version = 0
  end
end

local after = debt <= ceiling and debt + price or debt
-- A time in the future would stop the refill until the clock had caught up with it.
if after > debt or (clock_fell and after > 0) then
  local value = struct.pack(LAYOUT, 1, 'tb', now, after, parts)
  redis.call('SET', KEYS[1], value, 'PX', string.format('%d', math.ceil(after / rate) + 1))
end
return { version, string.format('%.17g', debt) }
