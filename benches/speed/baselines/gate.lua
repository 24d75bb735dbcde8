-- The nginx gate's handler: a sold-out flag in shared memory, then one Redis script for each request.
-- It checks no token and parses no body; the Idempotency-Key stands for the buyer.
-- luacheck: std ngx_lua

local redis = require("nginx.redis")

local flags = ngx.shared.flags
local POOL = { pool_size = 1024 }
local port, sha

local function answer(status, body)
  ngx.status = status
  ngx.header.content_length = #body
  ngx.print(body)
end

local gate = {}

function gate.configure(redis_port, script_sha)
  port, sha = redis_port, script_sha
end

function gate.buy()
  if flags:get("sold_out") then
    return answer(409, '{"code":"sold_out"}')
  end
  local client = redis:new()
  assert(client:connect("127.0.0.1", port, POOL))
  local reply = assert(client:evalsha(sha, 3, "stock", "buyers", "queue", ngx.var.http_idempotency_key))
  client:set_keepalive(0)
  if reply == "queued" then
    return answer(202, '{"status":"queued"}')
  elseif reply == "limit_reached" then
    return answer(409, '{"code":"limit_reached"}')
  end
  flags:set("sold_out", true)
  return answer(409, '{"code":"sold_out"}')
end

return gate
