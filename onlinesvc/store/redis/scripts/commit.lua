#!lua
-- KEYS: the space, and its undo hash once the caller has been told 'dumping'.
-- ARGV: the expected version; the caller's turn; the length of a turn if this ends it, or ''; a
-- count, and so many fields to drop; then fields and their values, the new version among them.
-- With no allow-oom flag, a full Redis refuses this before it starts and never halfway. A commit
-- that frees room is sent with that flag.
local space, undo, turn = KEYS[1], KEYS[2], ARGV[2]
local now = microseconds()
local version, queue, turn_ends, dump_ends =
  unpack(redis.call('HMGET', space, VERSION, QUEUE, TURN_ENDS, DUMP_ENDS))
if (version or '') ~= ARGV[1] then return 'conflict' end
if queue and now < tonumber(turn_ends) and queue:match('%S+') ~= turn then return 'conflict' end
local dumping = dump_ends and now < tonumber(dump_ends)
if dumping and not undo then return 'dumping' end

local last_dropped = 4 + ARGV[4]
if dumping and redis.call('EXISTS', undo) == 1 then
  -- Keep the first old value of each field: '+' and the value, or '' for none.
  local function keep(field)
    if redis.call('HEXISTS', undo, field) == 0 then
      local old = redis.call('HGET', space, field)
      redis.call('HSET', undo, field, old and '+' .. old or '')
    end
  end
  for i = 5, last_dropped do keep(ARGV[i]) end
  for i = last_dropped + 1, #ARGV, 2 do keep(ARGV[i]) end
elseif dump_ends then
  redis.call('HDEL', space, DUMP, DUMP_ENDS) -- abandoned
end
bulk('HSET', space, ARGV, last_dropped + 1, #ARGV)
bulk('HDEL', space, ARGV, 5, last_dropped)
if ARGV[3] ~= '' then requeue(space, turn, false, ARGV[3], now) end
return now
