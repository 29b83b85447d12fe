#!lua flags=allow-oom
-- Joins or leaves the queue for a turn, and says whether the caller is first.
-- ARGV: a token, 1 to join or 0 to leave, and the length of a turn in seconds.
local space, token, wanted, length = KEYS[1], ARGV[1], ARGV[2] == '1', ARGV[3] * 1e6
local version, before, ends = unpack(redis.call('HMGET', space, VERSION, QUEUE, TURN_ENDS))
if not version then return 1 end
local now, queue, queued = microseconds(), {}, false
before, ends = before or '', tonumber(ends) or 0
local first = before:match('%S+')
if now < ends + length then -- or else nobody is waiting any more
  for other in before:gmatch('%S+') do
    if (wanted or other ~= token) and (other ~= first or now < ends) then
      queue[#queue + 1] = other
      queued = queued or other == token
    end
  end
end
if wanted and not queued then queue[#queue + 1] = token end
if queue[1] ~= first or now >= ends or queue[1] == token then ends = now + length end
local after = table.concat(queue, ' ')
if after == '' then
  redis.call('HDEL', space, QUEUE, TURN_ENDS)
elseif after ~= before or ends == now + length then
  redis.call('HSET', space, QUEUE, after, TURN_ENDS, ends)
end
return queue[1] == token and 1 or 0
