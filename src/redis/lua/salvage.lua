-- Reads a page of the queue whatever its epoch and whether or not the sale is open.
-- ARGV[1]  the call: the `epoch` and `number` to read after, and `max_bytes`
-- Reply    the entries
local call = cmsgpack.unpack(ARGV[1])
return cmsgpack.pack(read_entries('(' .. entry_id(call.epoch, call.number), call.max_bytes))
