#!lua flags=allow-oom
-- KEYS: the space and its undo hash. ARGV: the token.
if redis.call('HGET', KEYS[1], DUMP) == ARGV[1] then redis.call('HDEL', KEYS[1], DUMP, DUMP_ENDS) end
if redis.call('HGET', KEYS[2], DUMP) == ARGV[1] then redis.call('UNLINK', KEYS[2]) end
