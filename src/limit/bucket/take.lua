-- Adds to a bucket's debt, unless the debt is above a ceiling. `rule.rs` works out the amounts.
--
-- KEYS[1]  version (2) | 'tb' | for each quota, as doubles: tokens | period (ms) | time (ms) | debt
-- ARGV     the quota's tokens and period; the ceiling; what to add; the least debt; what the other
--          quotas are, 'predecessors' or 'siblings'; the caller's estimate of the time, and the
--          time at which it gives up (ms)
--
-- Returns the version found (0 for a corrupt value, 2 for none) and, unless that is newer, the
-- debt before the addition.

local tokens, period = tonumber(ARGV[1]), tonumber(ARGV[2])
local ceiling, price, floor = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local HEADER, LAYOUT, SIZE = '\2tb', '>dddd', 32
-- From this many quotas on, buckets that are full again are dropped.
local MANY = 8
-- Callers' estimates differ by less. Following each one back would refill the same time twice.
local CLOCK_SLACK = 1000

-- Some services deny TIME to scripts.
local time = redis.pcall('TIME')
local now = time.err and tonumber(ARGV[7]) or time[1] * 1000 + math.floor(time[2] / 1000)
if now > tonumber(ARGV[8]) then
  return redis.error_reply('LATE the call arrived after its deadline')
end

local function within(number, least)
  return number >= least and number < math.huge
end

-- The stored buckets with the debt that they have now, or nil if the value is corrupt.
local function decode(stored)
  if type(stored) ~= 'string' or string.sub(stored, 1, 3) ~= HEADER or (#stored - 3) % SIZE ~= 0 then
    return nil
  end
  local buckets = {}
  for start = 4, #stored, SIZE do
    local size, per, at, debt = struct.unpack(LAYOUT, stored, start)
    if not (within(size, 1) and within(per, 1) and within(at, 0) and within(debt, 0)) then
      return nil
    end
    debt = math.max(math.min(debt, size * per) - math.max(now - at, 0) * size, 0)
    buckets[#buckets + 1] = { tokens = size, period = per, at = at, debt = debt }
  end
  return buckets
end

local stored = redis.pcall('GET', KEYS[1]) or HEADER
if type(stored) == 'table' and not string.find(stored.err, 'WRONGTYPE') then
  return stored
elseif type(stored) == 'string' and string.sub(stored, 2, 3) == 'tb' and string.byte(stored) > 2 then
  return { string.byte(stored) }
end
local buckets = decode(stored)
local version = buckets and 2 or 0
buckets = buckets or {}

local own, inherited, clock_fell = nil, 0, false
for _, bucket in ipairs(buckets) do
  if bucket.tokens == tokens and bucket.period == period then
    own = bucket
  elseif ARGV[6] == 'predecessors' then
    inherited = math.max(inherited, bucket.debt * (period / bucket.period))
  end
  -- A time far in the future would stop the refill until the clock had caught up with it.
  local is_ahead = bucket.at > now + CLOCK_SLACK
  bucket.at = is_ahead and now or math.max(bucket.at, now)
  clock_fell = clock_fell or is_ahead
end
if not own then
  own, floor = { tokens = tokens, period = period, at = now, debt = 0 }, math.max(floor, inherited)
  buckets[#buckets + 1] = own
end

local debt = math.min(math.max(own.debt, floor), tokens * period)
local after = debt <= ceiling and debt + price or debt
if after > own.debt or clock_fell then
  own.debt = after
  local value, ttl = { HEADER }, 0
  for _, bucket in ipairs(buckets) do
    if bucket.debt > 0 or #buckets < MANY then
      value[#value + 1] = struct.pack(LAYOUT, bucket.tokens, bucket.period, bucket.at, bucket.debt)
      ttl = math.max(ttl, bucket.at - now + math.ceil(bucket.debt / bucket.tokens))
    end
  end
  redis.call('SET', KEYS[1], table.concat(value), 'PX', string.format('%d', ttl + 1))
end
return { version, string.format('%.17g', debt) }
