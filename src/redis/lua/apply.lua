-- Applies one change from MySQL's log, if it is the next one, and announces the items that it frees.
-- ARGV[1]  the call, with the change's `number` and the ids of its `items`
-- ARGV[2]  the change, as JSON
-- Reply    `open`, and the number of the last change `applied`
local call = cmsgpack.unpack(ARGV[1])
local state = read_whole_state()
local function reply() return cmsgpack.pack({ open = state.open, applied = state.applied }) end
if not state.open or state.applied + 1 ~= call.number then return reply() end

local change, items = cjson.decode(ARGV[2]), {}
for index, id in ipairs(call.items) do
  items[index] = change.items[id].added and { total = 0, ordered = 0, paid = 0 } or read_item(index)
  if not items[index] then
    close_damaged(state)
    return reply()
  end
end

local BYTE = setmetatable({}, { __index = function(known, digits)
  known[digits] = string.char(tonumber(digits, 16))
  return known[digits]
end })

local function with_fate(record, order_id, fate)
  local id, at = string.gsub(string.gsub(order_id, '-', ''), '..', BYTE), 1
  while at <= #record do
    local found, _, _, _, _, _, after = struct.unpack(SLOT, record, at)
    if found == id then
      if fate == 'dropped' then return string.sub(record, 1, at - 1) .. string.sub(record, after) end
      return string.sub(record, 1, at + 15) .. (fate == 'live' and '\1' or '\0') .. string.sub(record, at + 17)
    end
    at = after
  end
  return record
end

for _, order in ipairs(change.orders) do
  local record = redis.call('HGET', BUYERS, order[1])
  if record then redis.call('HSET', BUYERS, order[1], with_fate(record, order[2], order[3])) end
end

local function availability(item)
  return item.total > item.ordered and 'available' or item.ordered > item.paid and 'held' or 'sold_out'
end

for index, id in ipairs(call.items) do
  local before, by = items[index], change.items[id].by
  local item = { total = before.total + by.total, ordered = before.ordered + by.ordered, paid = before.paid + by.paid }
  if change.items[id].removed then
    redis.call('DEL', item_key(index))
  else
    redis.call('HSET', item_key(index), 'total', item.total, 'ordered', item.ordered, 'paid', item.paid)
  end
  if change.sale or by.total > by.ordered or availability(item) ~= availability(before) then announce(call, id) end
end

if change.sale then redis.call('HSET', STATE, 'version', change.sale[1], 'definition', change.sale[2]) end
state.applied = call.number
redis.call('HSET', STATE, 'applied', state.applied)
return reply()
