-- Put in front of every script. Redis does not roll back a script that fails, so each one checks
-- first and writes last.

-- Fields of a space's hash start with one of two bytes, which no UTF-8 text has.
local RECORD, OWN = '\255', '\254'
local VERSION, DUE = '\254version', '\254due'
local QUEUE, TURN_ENDS = '\254queue', '\254turn ends'
local DUMP, DUMP_ENDS = '\254dump', '\254dump ends'

local CHUNK = 4000 -- even, and well under the 8,000 values at which unpack fails

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1e6 + time[2]
end

-- Runs a command on a list's items from `first` to `last`, a chunk at a time.
local function bulk(command, key, list, first, last)
  for i = first, last, CHUNK do
    redis.call(command, key, unpack(list, i, math.min(i + CHUNK - 1, last)))
  end
end

-- Joins or leaves the queue for a turn of so many seconds, as `Queue.after` in turns.py does.
-- Returns whether the token is first. It writes only what has changed, since a write costs a sync.
local function requeue(space, token, wanted, seconds, now)
  local before, ended = unpack(redis.call('HMGET', space, QUEUE, TURN_ENDS))
  before, ended = before or '', tonumber(ended) or 0
  local first, length, queue, queued = before:match('%S+'), seconds * 1e6, {}, false
  if now < ended + length then -- or else nobody is waiting any more
    for other in before:gmatch('%S+') do
      if (wanted or other ~= token) and (other ~= first or now < ended) then
        queue[#queue + 1] = other
        queued = queued or other == token
      end
    end
  end
  if wanted and not queued then queue[#queue + 1] = token end
  local renews = queue[1] == token and ended - now < length * 7 / 8
  local ends = (queue[1] ~= first or now >= ended or renews) and now + length or ended
  local after = table.concat(queue, ' ')
  if after == '' then
    redis.call('HDEL', space, QUEUE, TURN_ENDS)
  elseif after ~= before or ends ~= ended then
    redis.call('HSET', space, QUEUE, after, TURN_ENDS, ends)
  end
  return queue[1] == token
end
