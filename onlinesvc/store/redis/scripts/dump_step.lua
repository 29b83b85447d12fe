#!lua flags=allow-oom
-- One step of a dump: first over the fields that have not changed, then over the old values.
-- KEYS: the space and its undo hash. ARGV: the token, the lease, 'live' or 'undo', cursor, count.
local space, undo, token, live = KEYS[1], KEYS[2], ARGV[1], ARGV[3] == 'live'
if redis.call('HGET', undo, DUMP) ~= token then return false end
if live and redis.call('HGET', space, DUMP) ~= token then return false end
redis.call('EXPIRE', undo, ARGV[2])
-- Each Redis process orders a hash its own way, so after a restart, a failover or a move of the
-- slot, an old cursor would skip fields. The scan then starts again.
local process = redis.call('INFO', 'server'):match('run_id:(%x+)') or ''
local start = ARGV[4]:match('^' .. process .. ':(%d+)') or 0
local cursor, found =
  unpack(redis.call('HSCAN', live and space or undo, start, 'MATCH', RECORD .. '*', 'COUNT', ARGV[5]))
local changed, records = live and redis.call('HLEN', undo) > 1, {}
for i = 1, #found, 2 do
  local field, value = found[i], found[i + 1]
  if not live then
    value = value ~= '' and value:sub(2)
  elseif changed and redis.call('HEXISTS', undo, field) == 1 then
    value = false
  end
  if value then
    records[#records + 1] = field:sub(2)
    records[#records + 1] = value
  end
end
if live and cursor == '0' then
  redis.call('HDEL', space, DUMP, DUMP_ENDS) -- every field is now either sent or set aside
elseif live then
  redis.call('HSET', space, DUMP_ENDS, microseconds() + ARGV[2] * 1e6)
end
if cursor ~= '0' then cursor = process .. ':' .. cursor end
return {cursor, records}
