-- The Redis store's operations. Each runs whole, with no other command in between.
--   PREFIX .. 'heads'          a hash: 'format', and each log's newest position
--   PREFIX .. log              a sorted set of (position, arrival, owner, body), by position
--   PREFIX .. log:owner        a sorted set of the owner's keys, by position
local PREFIX, OWNER_AT, OWNER_BYTES = 'nextrank:', 17, 12
local BODY_AT = OWNER_AT + OWNER_BYTES
local HEADS = PREFIX .. 'heads'
local call, operations = redis.call, {}

local function index(log, owner) return PREFIX .. log .. ':' .. owner end
local function remove(log, position) call('ZREMRANGEBYSCORE', PREFIX .. log, position, position) end

local function page(log, after, bytes)
  local first = call('ZRANGEBYSCORE', PREFIX .. log, '(' .. after, '+inf', 'LIMIT', 0, 1)[1]
  if not first then return {} end
  local position = struct.unpack('>d', first)
  return call('ZRANGEBYSCORE', PREFIX .. log, position, position + bytes)
end

-- The records come as four columns. After them come the logs and owners to erase, in pairs.
function operations.write(format, arrived, replacing, logs, owners, keys, bodies)
  -- Redis checks its memory at a script's first write only, so a full one still erases.
  for at = 9, #ARGV, 2 do
    local log, owned = ARGV[at], index(ARGV[at], ARGV[at + 1])
    local found = call('ZRANGE', owned, 0, -1, 'WITHSCORES')
    for score = 2, #found, 2 do remove(log, found[score]) end
    call('DEL', owned)
  end
  call('HSETNX', HEADS, 'format', format)
  local added, heads = {}, {}
  local next_key, next_body = keys:gmatch('[^\n]+'), bodies:gmatch('[^\n]+')
  for log in logs:gmatch('%S+') do
    local owner = owners:sub(#added * OWNER_BYTES + 1, (#added + 1) * OWNER_BYTES)
    local key, body = next_key(), next_body()
    local old = call('ZSCORE', index(log, owner), key)
    if old and not replacing:find(log, 1, true) then
      added[#added + 1] = '0'
    else
      if old then remove(log, old) end
      -- A new log starts at the clock, so that one that was wiped is still ahead of its readers.
      heads[log] = (heads[log] or call('HGET', HEADS, log) or math.floor(arrived * 1e6)) + #body
      call('ZADD', index(log, owner), heads[log], key)
      local member = struct.pack('>dd', heads[log], arrived) .. owner .. body
      call('ZADD', PREFIX .. log, heads[log], member)
      added[#added + 1] = '1'
    end
  end
  for log, head in pairs(heads) do call('HSET', HEADS, log, string.format('%.0f', head)) end
  return table.concat(added)
end

function operations.heads(...) return call('HMGET', HEADS, 'format', ...) end

function operations.read(log, after, bytes)
  local members = page(log, after, bytes)
  if #members == 0 then return false end
  local position = struct.unpack('>d', members[#members])
  for at, member in ipairs(members) do members[at] = member:sub(BODY_AT) end
  return {table.concat(members, ','), position}
end

function operations.keys(log, owner, newest)
  return table.concat(call('ZREVRANGE', index(log, owner), 0, newest - 1), ',')
end

function operations.trim(log, arrived_before, keep_bytes, bytes)
  local past, count = (call('HGET', HEADS, log) or 0) - keep_bytes, 0
  for _, member in ipairs(page(log, 0, bytes)) do
    local position, arrived = struct.unpack('>dd', member)
    if position > past and arrived >= tonumber(arrived_before) then break end
    call('ZREMRANGEBYSCORE', index(log, member:sub(OWNER_AT, BODY_AT - 1)), 0, position)
    count = count + 1
  end
  if count > 0 then call('ZREMRANGEBYRANK', PREFIX .. log, 0, count - 1) end
  return count
end

-- `unpack` cannot take thousands of values.
return operations[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 16)))
