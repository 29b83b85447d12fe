#!lua
-- Writes nothing. With no flags, Redis refuses it whenever it would refuse a commit.
-- ARGV: a key like those of a space. Returns a command that this user may not run on it, if any.
for _, command in ipairs({'HSET', 'HDEL'}) do
  if not redis.acl_check_cmd(command, ARGV[1], 'field', 'value') then return command end
end
