-- Reads a sale's state, items and the tail of its winners' log at one instant, so that "nothing is left" never
-- comes without every buyer who got a unit.
-- ARGV[1]  the call: the `version` that named the items, and, to follow the winners, a `position` in their log
-- Reply    `state`, `now`, `oldest_at`; the `items`, or the `definition` if the version is another; `winners`
local call = cmsgpack.unpack(ARGV[1])
local state = read_whole_state()
local reply = { state = state, now = now_ms(), items = {} }
if not state.open then return cmsgpack.pack(reply) end

if state.version == call.version then
  for index = 1, #KEYS - 4 do
    reply.items[index] = read_item(index)
    if not reply.items[index] then
      close_damaged(state)
      return cmsgpack.pack({ state = state, now = reply.now, items = {} })
    end
  end
else
  reply.definition = redis.call('HGET', STATE, 'definition') or nil
end

local position = call.position
if not position then
  local oldest = read_entries('-', 1)[1]
  reply.oldest_at = oldest and oldest.at
  return cmsgpack.pack(reply)
end

-- Each element of the log starts with the queue's running hash, which shows whether it is still the same log.
local last = position.epoch == state.epoch and position.offset > 0
  and redis.call('LINDEX', WINNERS, position.offset - 1)
local restarted = not last or string.sub(last, 1, 16) ~= position.hash
if restarted then position = { epoch = state.epoch, offset = 0, hash = FIRST_HASH } end
local digests, bytes, length = {}, 0, redis.call('LLEN', WINNERS)
while position.offset < length and bytes < call.max_bytes do
  for _, element in ipairs(redis.call('LRANGE', WINNERS, position.offset, position.offset + 31)) do
    digests[#digests + 1], bytes = string.sub(element, 17), bytes + 64 + #element
    position.offset, position.hash = position.offset + 1, string.sub(element, 1, 16)
  end
end
reply.winners = {
  restarted = restarted, position = position, digests = table.concat(digests), complete = position.offset == length,
}
return cmsgpack.pack(reply)
