-- Adds one replica's new purchase outcomes to the fleet's, once however often the call is sent, and reads them all.
-- KEYS[1]  the fleet's counts, by outcome
-- KEYS[2]  the number of this replica's last report; it expires, so that replicas that are gone leave nothing
-- ARGV[1]  the call: the report's `number`, and its `counts` by outcome; number 0 only reads
-- Reply    a list of {outcome, count}
local call = cmsgpack.unpack(ARGV[1])
if call.number > (tonumber(redis.call('GET', KEYS[2])) or 0) then
  redis.call('SET', KEYS[2], call.number, 'EX', 3600)
  for outcome, count in pairs(call.counts) do redis.call('HINCRBY', KEYS[1], outcome, count) end
end
local fields, totals = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #fields, 2 do totals[#totals + 1] = { fields[i], tonumber(fields[i + 1]) } end
return cmsgpack.pack(totals)
