-- Put in front of every script. Redis does not roll back a script that fails, so each one checks
-- first and writes last.

-- Fields of a space's hash. Any field that starts with neither byte is an id.
local RECORD, OWN = '\255', '\254'
local VERSION, DUE = OWN .. 'version', OWN .. 'due'
local QUEUE, TURN_ENDS = OWN .. 'queue', OWN .. 'turn ends'
local DUMP, DUMP_ENDS = OWN .. 'dump', OWN .. 'dump ends'

local CHUNK = 4000 -- even, and well under the 8,000 values at which unpack fails

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1e6 + time[2]
end

-- Runs a command on the items of a list from `first` on, a chunk at a time.
local function bulk(command, key, list, first)
  for i = first or 1, #list, CHUNK do
    redis.call(command, key, unpack(list, i, math.min(i + CHUNK - 1, #list)))
  end
end

-- Changes start at ARGV[4]: the due time, four JSON lists, then record names and values in turn.
local FIRST_RECORD = 9

local function decode()
  local dropped = cjson.decode(ARGV[7])
  for _, name in ipairs(cjson.decode(ARGV[8])) do dropped[#dropped + 1] = RECORD .. name end
  for i = FIRST_RECORD, #ARGV, 2 do ARGV[i] = RECORD .. ARGV[i] end
  return cjson.decode(ARGV[5]), cjson.decode(ARGV[6]), dropped
end

local function write(key, version, new_ids, ids, dropped)
  redis.call('HSET', key, VERSION, version, DUE, ARGV[4])
  bulk('HDEL', key, dropped)
  bulk('HSET', key, new_ids)
  bulk('HSET', key, ids)
  bulk('HSET', key, ARGV, FIRST_RECORD)
end
