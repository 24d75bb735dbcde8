-- Extends and reads the expiry grace period requested by replicas that cannot write to MySQL.
-- KEYS[1]  the end of the grace period, in Unix milliseconds; the key expires then
-- ARGV[1]  the call: the caller's `now_ms`, and `grace_ms`, where 0 only reads
-- Reply    the remaining milliseconds
local call = cmsgpack.unpack(ARGV[1])
local remaining_ms = (tonumber(redis.call('GET', KEYS[1])) or 0) - call.now_ms
if call.grace_ms > 0 and call.grace_ms > remaining_ms then
  redis.call('SET', KEYS[1], string.format('%.0f', call.now_ms + call.grace_ms), 'PX', call.grace_ms)
end
return cmsgpack.pack(math.max(remaining_ms, call.grace_ms))
