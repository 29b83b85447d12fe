#!lua flags=allow-oom
-- Lists a space with its format. This must also work after a creation that filled Redis.
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
