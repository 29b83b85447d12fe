#!lua flags=allow-oom
-- ARGV: a token, 1 to join the queue or 0 to leave it, and the length of a turn in seconds.
-- Returns the version ('' for no space) and the time if the caller has the turn, and otherwise nil.
local version, now = redis.call('HGET', KEYS[1], VERSION), microseconds()
if version and not requeue(KEYS[1], ARGV[1], ARGV[2] == '1', ARGV[3], now) then return false end
return {version or '', now}
