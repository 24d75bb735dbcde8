-- Takes, renews or releases a lock, and only ever one that is free or ours.
-- KEYS[1]  the lock
-- ARGV[1]  the call: our `holder` value, and `ttl_ms`, where 0 releases
-- Reply    whether the lock was free or ours
local call = cmsgpack.unpack(ARGV[1])
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= call.holder then return cmsgpack.pack(false) end
if call.ttl_ms > 0 then redis.call('SET', KEYS[1], call.holder, 'PX', call.ttl_ms) else redis.call('DEL', KEYS[1]) end
return cmsgpack.pack(true)
