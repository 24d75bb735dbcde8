-- Put in front of every script. KEYS are those of `keys.rs`: the four below, then one hash for each item named.
-- ARGV[1] and the reply are MessagePack. A script that fails is not rolled back, so each decides first and writes last.
local STATE, BUYERS, WINNERS, QUEUE = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local FIRST_HASH = '0000000000000000'

-- A buyer's record is a row of slots, one for each order: id, live, pass, key, cart, and its entry's number.
local SLOT_TO_KEY = '>c16BBc0Bc0'
local SLOT = SLOT_TO_KEY .. 'Hc0I4'

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- `orders`, `bytes` and `units` count all that was queued in this epoch; `stored_*` what MySQL has of it.
local function read_state()
  local v = redis.call('HMGET', STATE, 'epoch', 'open', 'step', 'version', 'applied', 'number', 'hash',
    'orders', 'bytes', 'units', 'stored_orders', 'stored_bytes')
  return {
    epoch = tonumber(v[1]) or 0, open = v[2] == '1', step = tonumber(v[3]) or 0, version = tonumber(v[4]) or 0,
    applied = tonumber(v[5]) or 0, number = tonumber(v[6]) or 0, hash = v[7] or FIRST_HASH,
    orders = tonumber(v[8]) or 0, bytes = tonumber(v[9]) or 0, units = tonumber(v[10]) or 0,
    stored_orders = tonumber(v[11]) or 0, stored_bytes = tonumber(v[12]) or 0,
  }
end

-- A missing key means "rebuild me". Closing the sale is how its keeper is asked to.
local function close_damaged(state)
  state.open = false
  redis.call('HSET', STATE, 'open', 0)
end

local function read_whole_state()
  local state = read_state()
  if state.open and redis.call('EXISTS', BUYERS, WINNERS, QUEUE) < 3 then close_damaged(state) end
  return state
end

local function item_key(index) return KEYS[4 + index] end

local function read_item(index)
  local v = redis.call('HMGET', item_key(index), 'total', 'ordered', 'paid')
  if v[1] and v[2] and v[3] then return { total = tonumber(v[1]), ordered = tonumber(v[2]), paid = tonumber(v[3]) } end
end

local function announce(call, item)
  redis.call('PUBLISH', call.channel, call.sale .. '/' .. item)
end

local function entry_id(epoch, number) return string.format('%d-%d', epoch, number) end

local function to_count(text) return text and #text <= 15 and tonumber(string.match(text, '^%d+$') or '') or 0 end

-- Whatever an entry holds, the reply must have its usual types, or not even a rebuild could get past it.
local function to_entry(raw)
  local v, fields = raw[2], {}
  for at = 1, #v, 2 do fields[v[at]] = v[at + 1] end
  local epoch, number = string.match(raw[1], '(%d+)-(%d+)')
  return {
    epoch = tonumber(epoch), number = tonumber(number), hash = fields.hash, previous = fields.previous, v1 = fields.v1,
    origin = string.match(fields.origin or '', '^%x+$'), at = to_count(fields.at),
    orders = to_count(fields.orders), bytes = to_count(fields.bytes), units = to_count(fields.units),
  }
end

-- Entries from `start` on, until their bodies pass `max_bytes`.
local function read_entries(start, max_bytes)
  local entries, bytes = {}, 0
  repeat
    local page = redis.call('XRANGE', QUEUE, start, '+', 'COUNT', 8)
    for _, raw in ipairs(page) do
      local entry = to_entry(raw)
      entries[#entries + 1], bytes, start = entry, bytes + 64 + #(entry.v1 or ''), '(' .. raw[1]
      if bytes >= max_bytes then return entries end
    end
  until #page < 8
  return entries
end

local function hset_pairs(key, fields)
  for at = 1, #fields, 4000 do redis.call('HSET', key, unpack(fields, at, math.min(at + 3999, #fields))) end
end
