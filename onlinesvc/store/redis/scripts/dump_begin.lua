#!lua flags=allow-oom
-- Has commits keep old values from now on, and returns the due time. Ends any earlier dump.
-- KEYS: the space, its undo hash and the absent key. ARGV: a token, and the lease in seconds.
local due = redis.call('HGET', KEYS[1], DUE)
if not due then return false end
redis.call('UNLINK', KEYS[2])
redis.call('HSET', KEYS[2], DUMP, ARGV[1])
redis.call('EXPIRE', KEYS[2], ARGV[2])
redis.call('HSET', KEYS[1], DUMP, ARGV[1], DUMP_ENDS, microseconds() + ARGV[2] * 1e6)
return due
