#!lua flags=allow-oom
-- UNLINK frees the memory on another thread.
return redis.call('UNLINK', KEYS[1])
