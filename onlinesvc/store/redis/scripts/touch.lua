#!lua flags=allow-oom
-- A write that changes nothing of note, so that a WAIT after it covers all earlier commits.
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[1], OWN .. 'seen', ARGV[1]) end
