-- One purchase, for the nginx gate and for each node of the split stock.
-- KEYS: the stock, the set of buyers, the queue. ARGV: the buyer.
-- Replies: "queued", "sold_out" or "limit_reached".
-- luacheck: read globals redis KEYS ARGV

local stock, buyers, queue = KEYS[1], KEYS[2], KEYS[3]
local buyer = ARGV[1]

if tonumber(redis.call("GET", stock)) <= 0 then
  return "sold_out"
end
if redis.call("SADD", buyers, buyer) == 0 then
  return "limit_reached"
end
redis.call("DECR", stock)
redis.call("XADD", queue, "*", "buyer", buyer)
return "queued"
