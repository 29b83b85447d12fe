#!lua
-- Adds a piece to a hash that is being restored, unless the earlier pieces have expired.
-- ARGV: the piece's number, the version, the lease in seconds, then the changes.
if ARGV[1] ~= '0' and redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
write(KEYS[1], ARGV[2], decode())
return redis.call('EXPIRE', KEYS[1], ARGV[3])
