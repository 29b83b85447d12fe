#!lua
-- Adds a piece to a hash that is being restored, unless the earlier pieces have expired.
-- ARGV: the piece's number, the lease in seconds, then fields and their values.
if ARGV[1] ~= '0' and redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
bulk('HSET', KEYS[1], ARGV, 3, #ARGV)
return redis.call('EXPIRE', KEYS[1], ARGV[2])
