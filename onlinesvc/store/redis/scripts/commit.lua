#!lua
-- KEYS: the space, and its undo hash once the caller has been told 'dumping'.
-- ARGV: the expected version, the new one, the caller's turn, then the changes.
-- With no allow-oom flag, a full Redis refuses this before it starts and never halfway. A commit
-- that frees room is sent with that flag.
local space, undo = KEYS[1], KEYS[2]
local now = microseconds()
local version, queue, turn_ends, dump_ends =
  unpack(redis.call('HMGET', space, VERSION, QUEUE, TURN_ENDS, DUMP_ENDS))
if (version or '') ~= ARGV[1] then return 'conflict' end
if queue and now < tonumber(turn_ends) and queue:match('%S+') ~= ARGV[3] then return 'conflict' end
local dumping = dump_ends and now < tonumber(dump_ends)
if dumping and not undo then return 'dumping' end

local new_ids, ids, dropped = decode()
for first = 1, #new_ids, CHUNK do
  local names, count = {}, 0
  for i = first, math.min(first + CHUNK - 1, #new_ids), 2 do
    count = count + 1
    names[count] = new_ids[i]
  end
  local places = redis.call('HMGET', space, unpack(names))
  for i = 1, count do
    if places[i] then return 'taken' end
  end
end

if dumping and redis.call('EXISTS', undo) == 1 then
  -- The first old value of each field: '+' and the value, or '' for none.
  local function keep(list, first, step)
    for i = first, #list, step do
      if redis.call('HEXISTS', undo, list[i]) == 0 then
        local old = redis.call('HGET', space, list[i])
        redis.call('HSET', undo, list[i], old and '+' .. old or '')
      end
    end
  end
  keep(new_ids, 1, 2)
  keep(ids, 1, 2)
  keep(dropped, 1, 1)
  keep(ARGV, FIRST_RECORD, 2)
elseif dump_ends then
  redis.call('HDEL', space, DUMP, DUMP_ENDS) -- abandoned
end
write(space, ARGV[2], new_ids, ids, dropped)
return now
