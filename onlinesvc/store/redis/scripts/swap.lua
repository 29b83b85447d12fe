#!lua flags=allow-oom
-- KEYS: a restored hash, the space that it becomes, and the absent key. ARGV: 1 to replace.
if redis.call('EXISTS', KEYS[1]) == 0 then return 'lost' end
if ARGV[1] ~= '1' and redis.call('EXISTS', KEYS[2]) == 1 then return 'exists' end
redis.call('UNLINK', KEYS[2]) -- RENAME would free it while everyone waits
redis.call('PERSIST', KEYS[1])
redis.call('RENAME', KEYS[1], KEYS[2])
