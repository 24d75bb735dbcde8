-- Finds the queue entries that hold one buyer's orders.
-- ARGV[1]  the call, with the `buyer`
-- Reply    `open`, and the `entries`
local call = cmsgpack.unpack(ARGV[1])
local state, entries = read_whole_state(), {}
local record, at, previous = state.open and redis.call('HGET', BUYERS, call.buyer) or '', 1, 0
while at <= #record do
  local _, _, _, _, _, number, after = struct.unpack(SLOT, record, at)
  if number > previous then
    local id = entry_id(state.epoch, number)
    local raw = redis.call('XRANGE', QUEUE, id, id)[1]
    entries[#entries + 1], previous = raw and to_entry(raw), number
  end
  at = after
end
return cmsgpack.pack({ open = state.open, entries = entries })
