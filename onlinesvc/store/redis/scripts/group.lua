#!lua flags=allow-oom
-- Starts the consumer group at the stream's first entry, and says whether there is a stream.
if redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
local made = redis.pcall('XGROUP', 'CREATE', KEYS[1], ARGV[1], 0)
if made.err and not made.err:find('BUSYGROUP') then return made end
return 1
