-- Drops the entries that MySQL has stored, tells the waiting replicas, and hands the keeper the next entries.
-- ARGV[1]  the call: MySQL's cursor as `epoch`, `number` and `hash`, and `max_bytes`
-- ARGV[2…] pairs of a replica's channel and the ids of its orders that were committed
-- Reply    `state`, `now`, and the `entries` after the cursor
local call = cmsgpack.unpack(ARGV[1])
for at = 2, #ARGV, 2 do redis.call('PUBLISH', ARGV[at], ARGV[at + 1]) end

local state = read_whole_state()
local reply = { state = state, now = now_ms(), entries = {} }
if not state.open or state.epoch ~= call.epoch then return cmsgpack.pack(reply) end

-- After a rewind the same number can name another entry. Only the hash shows that this one is stored.
local cursor = entry_id(call.epoch, call.number)
local raw = redis.call('XRANGE', QUEUE, cursor, cursor)[1]
local stored = raw and to_entry(raw)
if stored and stored.hash == call.hash then
  state.stored_orders, state.stored_bytes = stored.orders, stored.bytes
  redis.call('HSET', STATE, 'stored_orders', stored.orders, 'stored_bytes', stored.bytes)
  redis.call('XTRIM', QUEUE, 'MINID', entry_id(call.epoch, call.number + 1))
end
reply.entries = read_entries('(' .. cursor, call.max_bytes)
return cmsgpack.pack(reply)
