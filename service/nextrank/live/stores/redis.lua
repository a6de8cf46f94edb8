-- The Redis store's operations. Each runs whole, with no other command in between.
--   PREFIX .. 'heads'          a hash: each log's newest position, and the fields in `status`
--   PREFIX .. log              a sorted set of (position, arrival, owner, body), by position
--   PREFIX .. log:owner        a sorted set of the owner's keys, by position
--   PREFIX .. 'marks'          a hash from each recent commit's number to its nonce
--   PREFIX .. 'sweeps'         a hash from log:owner to the position that it is erased up to
-- Format 2 adds the last two to format 1, and more logs. Format 3 adds one more log. Neither changes a record.
-- An operation takes one JSON object. A write's records follow it as five columns.
local PREFIX, OWNER_AT, OWNER_BYTES, ADDED_AT_ONCE = 'nextrank:', 17, 12, 500
local BODY_AT = OWNER_AT + OWNER_BYTES
local HEADS, MARKS, SWEEPS = PREFIX .. 'heads', PREFIX .. 'marks', PREFIX .. 'sweeps'
local call, operations, asked = redis.call, {}, cjson.decode(ARGV[2])

local function whole(number) return string.format('%.0f', number) end
local function above(position) return '(' .. whole(position) end
local function position_of(member) return (struct.unpack('>d', member)) end
local function owner_of(member) return member:sub(OWNER_AT, BODY_AT - 1) end
local function index(log, owner) return PREFIX .. log .. ':' .. owner end
local function remove(log, position) call('ZREMRANGEBYSCORE', PREFIX .. log, position, position) end
local function erased_until(log, owner) return tonumber(call('HGET', SWEEPS, log .. ':' .. owner) or 0) end
local function has_mark() return asked.commit == 0 or call('HGET', MARKS, asked.commit) == asked.nonce end
local function is_shut_out() return (call('HGET', HEADS, 'restore') or '') ~= asked.restore end

-- Returns the next members of a log, and the position that they reach.
local function page(after, limit)
  local log = PREFIX .. asked.log
  local first = call('ZRANGEBYSCORE', log, above(after), limit, 'LIMIT', 0, 1)[1]
  if not first then return {}, limit end
  local reach = math.min(position_of(first) + asked.page_bytes, limit)
  return call('ZRANGEBYSCORE', log, above(after), reach), reach
end

local function visible_page()
  local members, reach = page(asked.after, asked.limit)
  if call('EXISTS', SWEEPS) == 0 then return members, reach end
  local visible = {}
  for _, member in ipairs(members) do
    if position_of(member) > erased_until(asked.log, owner_of(member)) then
      visible[#visible + 1] = member
    end
  end
  return visible, reach
end

local function sweep(log, owner)
  local owned, most = index(log, owner), asked.removed_at_once
  local found = call('ZRANGEBYSCORE', owned, 0, erased_until(log, owner), 'WITHSCORES', 'LIMIT', 0, most)
  for score = 2, #found, 2 do remove(log, found[score]) end
  if #found > 0 then call('ZREMRANGEBYRANK', owned, 0, #found / 2 - 1) end
  if #found / 2 < most then call('HDEL', SWEEPS, log .. ':' .. owner) end
end

local function leave_mark()
  call('HSET', HEADS, 'format', asked.format)
  call('HSETNX', HEADS, 'identity', asked.new_nonce)
  local commit = call('HINCRBY', HEADS, 'commit', 1)
  call('HSET', MARKS, commit, asked.new_nonce)
  call('HDEL', MARKS, commit - asked.marks_kept)
end

-- Redis checks its memory at a script's first write only, and never refuses a deletion.
local function even_if_full() call('HDEL', SWEEPS, '') end

local function conflicts(owners)
  if not has_mark() then return true end
  if not asked.log or tonumber(call('HGET', HEADS, asked.log) or 0) <= asked.after then return false end
  local after = above(asked.after)
  for at = 1, #owners, OWNER_BYTES do
    local owned = index(asked.log, owners:sub(at, at + OWNER_BYTES - 1))
    if call('ZCOUNT', owned, after, '+inf') > 0 then return true end
  end
end

function operations.write(logs, owners, keys, bodies, arrivals)
  if is_shut_out() then return 'restoring' end
  if conflicts(owners) then return 'conflict' end
  if #asked.erase > 0 then even_if_full() end
  leave_mark()
  for at, log in ipairs(asked.erase) do
    local owner = ARGV[7 + at]
    call('HSET', SWEEPS, log .. ':' .. owner, call('HGET', HEADS, log) or 0)
    sweep(log, owner)
  end
  local clock = call('TIME')
  local now, added, heads, members, members_of = clock[1] + clock[2] / 1e6, {}, {}, {}, nil
  local function add_members()
    if #members > 0 then call('ZADD', PREFIX .. members_of, unpack(members)) end
    members = {}
  end
  local next_key, next_body = keys:gmatch('[^\n]+'), bodies:gmatch('[^\n]+')
  local next_arrival = arrivals:gmatch('%S+')
  for log in logs:gmatch('%S+') do
    if log ~= members_of or #members == 2 * ADDED_AT_ONCE then add_members() end
    members_of = log
    local owner = owners:sub(#added * OWNER_BYTES + 1, (#added + 1) * OWNER_BYTES)
    local key, body, arrived = next_key(), next_body(), next_arrival() or now
    -- A new log starts at the clock, as in format 1.
    local position = (heads[log] or call('HGET', HEADS, log) or math.floor(now * 1e6)) + #body
    local owned, score = index(log, owner), whole(position)
    local is_added = call('ZADD', owned, 'NX', score, key) == 1
    if not is_added and asked.replacing[log] then
      local old = call('ZSCORE', owned, key)
      if #members > 0 and tonumber(old) >= tonumber(members[1]) then add_members() end
      remove(log, old)
      is_added = call('ZADD', owned, score, key)
    end
    if is_added then
      heads[log] = position
      members[#members + 1] = score
      members[#members + 1] = struct.pack('>dd', position, arrived) .. owner .. body
    end
    added[#added + 1] = is_added and '1' or '0'
  end
  add_members()
  for log, head in pairs(heads) do call('HSET', HEADS, log, whole(head)) end
  return table.concat(added)
end

function operations.status()
  local fields = call('HMGET', HEADS, 'format', 'identity', 'generation', 'restore', 'commit')
  local firsts = {}
  for at, log in ipairs(asked.growing) do
    local first = call('ZRANGE', PREFIX .. log, 0, 0)[1]
    firsts[at] = first and position_of(first) or 0
  end
  local nonce, heads = call('HGET', MARKS, fields[5] or 0), call('HMGET', HEADS, unpack(asked.logs))
  return {fields, nonce, has_mark(), call('EXISTS', SWEEPS), heads, firsts}
end

function operations.read()
  local members, reach = visible_page()
  for at, member in ipairs(members) do members[at] = member:sub(BODY_AT) end
  return {table.concat(members, ','), reach}
end

function operations.dump()
  local members, reach = visible_page()
  local keys = {}
  for at, member in ipairs(members) do
    local position = position_of(member)
    keys[at] = call('ZRANGEBYSCORE', index(asked.log, owner_of(member)), position, position)[1] or ''
  end
  return {members, keys, reach}
end

function operations.owned(owner)
  local owned, erased = index(asked.log, owner), above(erased_until(asked.log, owner))
  local scored = call('ZREVRANGEBYSCORE', owned, above(asked.before), erased, 'WITHSCORES', 'LIMIT', 0, asked.most)
  local found, bytes, count, oldest = {}, 0, #scored / 2, asked.before
  while #found < count and bytes < asked.page_bytes do
    local key = scored[2 * #found + 1]
    oldest = scored[2 * #found + 2]
    if asked.bodies then
      key = call('ZRANGEBYSCORE', PREFIX .. asked.log, oldest, oldest)[1]:sub(BODY_AT)
      bytes = bytes + #key
    end
    found[#found + 1] = key
  end
  return {table.concat(found, ','), tonumber(oldest), #found == count and count < asked.most}
end

function operations.find(owners, keys)
  local found = {}
  for key in keys:gmatch('[^\n]+') do
    local owner = owners:sub(#found * OWNER_BYTES + 1, (#found + 1) * OWNER_BYTES)
    local position = call('ZSCORE', index(asked.log, owner), key)
    local is_visible = position and tonumber(position) > erased_until(asked.log, owner)
    local member = is_visible and call('ZRANGEBYSCORE', PREFIX .. asked.log, position, position)[1]
    found[#found + 1] = member and member:sub(BODY_AT) or ''
  end
  return found
end

function operations.trim()
  if is_shut_out() then return 'restoring' end
  local log, head, count = asked.log, tonumber(call('HGET', HEADS, asked.log) or 0), 0
  for _, member in ipairs((page(0, head))) do
    local position, arrived = struct.unpack('>dd', member)
    if position > head - asked.keep_bytes and arrived >= asked.arrived_before then break end
    call('ZREMRANGEBYSCORE', index(log, owner_of(member)), 0, position)
    count = count + 1
  end
  if count > 0 then call('ZREMRANGEBYRANK', PREFIX .. log, 0, count - 1) end
  return count
end

function operations.sweep()
  local erased = call('HKEYS', SWEEPS)[1]
  if erased then sweep(erased:sub(1, -OWNER_BYTES - 2), erased:sub(-OWNER_BYTES)) end
  return call('EXISTS', SWEEPS)
end

function operations.count()
  local count = 0
  for _, log in ipairs(asked.growing) do count = count + call('ZCARD', PREFIX .. log) end
  return count
end

function operations.begin_restore()
  even_if_full()
  call('UNLINK', MARKS)
  local generation = (call('HGET', HEADS, 'generation') or 1) + 1
  call('HSET', HEADS, 'generation', generation, 'restore', asked.restore)
  leave_mark()
end

function operations.end_restore()
  if is_shut_out() then return 'restoring' end
  call('HDEL', HEADS, 'restore')
  leave_mark()
end

return operations[ARGV[1]](unpack(ARGV, 3, math.min(#ARGV, 7)))
