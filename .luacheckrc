-- Redis embeds Lua 5.1 and gives scripts these names.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "cjson", "cmsgpack", "struct", "bit" }

files["benches/speed/baselines/gate.lua"] = { std = "ngx_lua" }
