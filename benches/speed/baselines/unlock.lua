-- Releases the lock if it is still the caller's.
-- KEYS: the lock. ARGV: the caller's value. Replies: 1 if released, else 0.
-- luacheck: read globals redis KEYS ARGV

if redis.call("GET", KEYS[1]) == ARGV[1] then
  return redis.call("DEL", KEYS[1])
end
return 0
