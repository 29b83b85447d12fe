#!lua flags=allow-oom
-- KEYS: the stream, and its dead letters if there are any to add.
-- ARGV: the group, entry ids as JSON, [id, cause] pairs as JSON, and how many dead letters to keep.
local stream, finished = KEYS[1], cjson.decode(ARGV[2])
for _, letter in ipairs(cjson.decode(ARGV[3])) do
  local entry = redis.call('XRANGE', stream, letter[1], letter[1])[1]
  if entry then -- or else another server has finished it
    -- Ours come last, so that they win in a reader that makes a map of the fields.
    local fields = {unpack(entry[2], 1, math.min(#entry[2], CHUNK))}
    for _, ours in ipairs({'entry', letter[1], 'cause', letter[2]}) do fields[#fields + 1] = ours end
    redis.call('XADD', KEYS[2], 'MAXLEN', ARGV[4], '*', unpack(fields))
  end
end
local acknowledged, last = 0, finished[#finished]
for first = 1, #finished, CHUNK do
  local final = math.min(first + CHUNK - 1, #finished)
  acknowledged = acknowledged + redis.call('XACK', stream, ARGV[1], unpack(finished, first, final))
end
-- Trimming is much the quicker. It is safe when the group has delivered everything up to the last
-- entry and none of that is pending.
if last and acknowledged == #finished
  and #redis.call('XPENDING', stream, ARGV[1], '-', last, 1) == 0
  and redis.call('XTRIM', stream, 'MINID', last) == #finished - 1 then
  finished = {last}
end
bulk('XDEL', stream, finished, 1, #finished)
