#!lua flags=allow-oom
-- Takes over abandoned entries, or returns nil if there is no stream.
-- ARGV: the group, the consumer, the age in milliseconds, and the most entries to take.
if redis.call('EXISTS', KEYS[1]) == 0 then return false end
local claimed = redis.pcall('XAUTOCLAIM', KEYS[1], ARGV[1], ARGV[2], ARGV[3], 0, 'COUNT', ARGV[4])
if not claimed.err then return claimed[2] end
if not claimed.err:find('NOGROUP') then return claimed end
redis.call('XGROUP', 'CREATE', KEYS[1], ARGV[1], 0) -- from 0, so that no earlier entry is missed
return {}
