-- Publishes as the other scripts do: from a script whose key is in another hash slot than the channels.
-- KEYS[1]  a key that is never written; it routes the script to one primary
-- ARGV[1]  the channels; subscribers ignore an empty message
-- Reply    nil, or the first rejected channel and the server's error
redis.call('EXISTS', KEYS[1])
for _, channel in ipairs(cmsgpack.unpack(ARGV[1])) do
  local reply = redis.pcall('PUBLISH', channel, '')
  if type(reply) == 'table' and reply.err then return cmsgpack.pack({ channel, reply.err }) end
end
return cmsgpack.pack(nil)
