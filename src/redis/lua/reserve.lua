-- Decides a batch of purchases in turn, deducts the stock and queues the accepted ones as one entry.
-- ARGV[1]  the call
-- ARGV[2]  the orders as the queue holds them (see record.rs); a basket's number is its index in the call's `carts`
-- ARGV[3]  the buyers' digests, 8 bytes each
-- Reply    `verdict`; with "decided" also `exceptions`: {index, outcome, id} for each request not accepted
local call = cmsgpack.unpack(ARGV[1])
local rest, buyers, slots, carts = cmsgpack.unpack_limit(ARGV[2], 3)
local state, now = read_whole_state(), now_ms()
if not state.open then return cmsgpack.pack({ verdict = 'loading' }) end
if state.version ~= call.version then return cmsgpack.pack({ verdict = 'stale' }) end
if now > call.deadline then return cmsgpack.pack({ verdict = 'late' }) end

local items = {}
for index in ipairs(call.items) do
  local item = read_item(index)
  if not item then
    close_damaged(state)
    return cmsgpack.pack({ verdict = 'loading' })
  end
  item.left, item.taken = item.total - item.ordered, 0
  items[index] = item
end

local shut = (now < call.starts_at and 'not_started') or (now >= call.ends_at and 'ended') or (call.paused and 'paused')
local room = call.max_backlog - (state.orders - state.stored_orders)
if state.bytes - state.stored_bytes >= call.max_backlog_bytes then room = 0 end

-- What a returning buyer has: the order under this key, or else their live units and whether the pass is spent.
local function look_back(record, slot)
  local _, _, pass, key = struct.unpack(SLOT_TO_KEY, slot)
  local past, at = { orders = 0, units = 0, of = {} }, 1
  while at <= #record do
    local id, live, old_pass, old_key, cart, _, after = struct.unpack(SLOT, record, at)
    if old_key == key then return { id = id } end
    if live == 1 then
      for item, quantity in string.gmatch(cart, '([^:,]+):(%d+)') do
        past.units, past.of[item] = past.units + quantity, (past.of[item] or 0) + quantity
      end
    end
    past.spent = past.spent or (pass ~= '' and old_pass == pass)
    past.orders, at = past.orders + 1, after
  end
  return past
end

local NEWCOMER = { orders = 0, units = 0, of = {} }

-- The refusals, in their order of precedence.
local function refusal(cart, past)
  if past.id then return 'replay' end
  if shut then return shut end
  if past.units + cart.units > call.limit or past.orders >= call.max_orders then return 'limit_reached' end
  local lines, gone, short = cart.lines, nil, nil
  for at = 1, #lines do
    local line = lines[at]
    local item = items[line.index]
    if line.limit and line.quantity + (past.of[line.item] or 0) > line.limit then return 'limit_reached' end
    if item.left <= 0 then
      gone = (gone ~= 'sold_out' and item.ordered + item.taken > item.paid) and 'held' or 'sold_out'
    elseif item.left < line.quantity then
      short = 'not_enough_stock'
    end
  end
  return gone or short or (past.spent and 'pass_spent') or (cart.barred and 'barred') or (room <= 0 and 'backlog')
end

local number = state.number + 1
local suffix = struct.pack('>I4', number)
local records = redis.call('HMGET', BUYERS, unpack(buyers))
local writes, written, fresh, exceptions, refused, units = {}, 0, {}, {}, {}, 0
for index = 1, #buyers do
  local buyer, cart = buyers[index], call.carts[carts[index]]
  local record = call.repeats and fresh[buyer] or records[index]
  local past = record and look_back(record, slots[index]) or NEWCOMER
  local outcome = refusal(cart, past)
  if outcome then
    exceptions[#exceptions + 1], refused[index] = { index, outcome, past.id or '' }, true
  else
    local lines = cart.lines
    for at = 1, #lines do
      local item, quantity = items[lines[at].index], lines[at].quantity
      item.left, item.taken = item.left - quantity, item.taken + quantity
    end
    record = record and record .. slots[index] .. suffix or slots[index] .. suffix
    if call.repeats then fresh[buyer] = record end
    writes[written + 1], writes[written + 2] = buyer, record
    written, room, units = written + 2, room - 1, units + cart.units
  end
end
local reply = cmsgpack.pack({ verdict = 'decided', exceptions = exceptions })
if written == 0 then return reply end

local body, digests = ARGV[2], ARGV[3]
if #exceptions > 0 then
  local _, details, prices = cmsgpack.unpack_limit(body, 2, rest)
  local function accepted(list)
    local kept = {}
    for index = 1, #buyers do kept[#kept + 1] = not refused[index] and list[index] or nil end
    return kept
  end
  local winners = {}
  for index = 1, #buyers do winners[index] = not refused[index] and string.sub(digests, index * 8 - 7, index * 8) end
  body = cmsgpack.pack(accepted(buyers), accepted(slots), accepted(carts), accepted(details), prices)
  digests = table.concat(accepted(winners))
end

-- The call's first order id is unique, so two histories that part can never meet in one hash again.
local hash = string.sub(redis.sha1hex(state.hash .. slots[1] .. reply), 1, 16)
local orders, bytes = state.orders + written / 2, state.bytes + #body
units = state.units + units
-- First, because it alone can be refused: the stream takes no id that it has already passed.
redis.call('XADD', QUEUE, entry_id(state.epoch, number), 'hash', hash, 'previous', state.hash, 'orders', orders,
  'bytes', bytes, 'units', units, 'at', now, 'origin', call.origin, 'v1', body)
redis.call('HSET', STATE, 'number', number, 'hash', hash, 'orders', orders, 'bytes', bytes, 'units', units)
hset_pairs(BUYERS, writes)
redis.call('RPUSH', WINNERS, hash .. digests)
for index, item in ipairs(items) do
  if item.taken > 0 then
    redis.call('HINCRBY', item_key(index), 'ordered', item.taken)
    if item.left == 0 then announce(call, call.items[index]) end
  end
end
if state.orders == state.stored_orders then redis.call('PUBLISH', call.wake, call.sale) end
return reply
