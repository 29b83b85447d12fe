#!lua flags=allow-oom
-- One step of removing the fields in which release 0.1.0 kept ids. ARGV: the version, a cursor.
-- Returns the next cursor, or nil if the version is another.
if redis.call('HGET', KEYS[1], VERSION) ~= ARGV[1] then return false end
local neither = '[^' .. RECORD .. OWN .. ']*'
local cursor, found = unpack(redis.call('HSCAN', KEYS[1], ARGV[2], 'MATCH', neither, 'COUNT', 2000))
if #found > 0 then
  local fields = {DUMP, DUMP_ENDS} -- a backup under way by 0.1.0 must fail, not miss these ids
  for i = 1, #found, 2 do fields[#fields + 1] = found[i] end
  bulk('HDEL', KEYS[1], fields, 1, #fields)
end
return cursor
