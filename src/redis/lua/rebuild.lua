-- One step of replacing a sale's keys. Each is a compare-and-set on (epoch, step), so a rebuild that has been
-- overtaken, repeated or rewound cannot mix its data with another's.
-- ARGV[1]  the call: `epoch`, `step`, `action` and what the action needs; for "load" then the buyers and their slots
-- ARGV[2]  for "load", the buyers' digests
-- Reply    whether the step stands
local call, buyers, slots = cmsgpack.unpack(ARGV[1])
local state = read_state()

local function wipe()
  local definition = redis.call('HGET', STATE, 'definition')
  local readable, old = pcall(cjson.decode, definition or '')
  for _, item in ipairs(readable and old.items or {}) do redis.call('UNLINK', call.item_prefix .. item.id) end
  for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end
end

if call.action == 'discard' then
  if call.epoch >= state.epoch then wipe() end
  return cmsgpack.pack(true)
elseif call.action == 'close' then
  if call.epoch > state.epoch then redis.call('HSET', STATE, 'epoch', call.epoch, 'open', 0, 'step', 0) end
  return cmsgpack.pack(call.epoch >= state.epoch)
end
if state.epoch ~= call.epoch then return cmsgpack.pack(false) end
if state.step == call.step then return cmsgpack.pack(true) end
if state.step ~= call.step - 1 or state.open then return cmsgpack.pack(false) end

if call.action == 'remove' then
  wipe()
  return cmsgpack.pack(true)
elseif call.action == 'wipe' then
  wipe()
  -- Redis drops an empty hash or list, and a missing key must mean damage. No buyer's id is empty.
  redis.call('HSET', BUYERS, '', '')
  redis.call('RPUSH', WINNERS, FIRST_HASH)
  redis.call('XADD', QUEUE, 'MAXLEN', 0, entry_id(call.epoch, 0), 'start', 1)
elseif redis.call('EXISTS', BUYERS, WINNERS, QUEUE) < 3 then
  return cmsgpack.pack(false)
elseif call.action == 'load' then
  local records, writes = redis.call('HMGET', BUYERS, unpack(buyers)), {}
  for index, buyer in ipairs(buyers) do
    writes[index * 2 - 1], writes[index * 2] = buyer, records[index] and records[index] .. slots[index] or slots[index]
  end
  hset_pairs(BUYERS, writes)
  redis.call('RPUSH', WINNERS, FIRST_HASH .. ARGV[2])
elseif call.action == 'open' then
  for index, item in ipairs(call.items) do
    local counts = item[2]
    redis.call('HSET', item_key(index), 'total', counts.total, 'ordered', counts.ordered, 'paid', counts.paid)
    announce(call, item[1])
  end
  redis.call('HSET', STATE, 'open', 1, 'version', call.version, 'definition', call.definition, 'applied', call.applied)
end
redis.call('HSET', STATE, 'epoch', call.epoch, 'step', call.step)
return cmsgpack.pack(true)
