-- Seal a run, or forget it. ARGV: its id, then "seal" or "forget". Gives 0 if it is unknown.
local id = ARGV[1]
local key = "chaos:run:" .. id
local row = redis.call("HMGET", key, "calls", "workspace", "scenario", "token")
if not row[1] then return 0 end

if ARGV[2] == "seal" then
  local stream = "chaos:entries:" .. row[2]
  redis.call("XADD", stream, "*", id .. " seal " .. row[1], "")
  redis.call("SADD", "chaos:waiting", stream)
  redis.call("HSET", key, "open", 0)
  local now = redis.call("TIME")
  redis.call("SET", "chaos:last-seal", string.format("%s.%06d", now[1], now[2]))
else
  if redis.call("GET", "chaos:token:" .. row[4]) == id then
    redis.call("DEL", "chaos:token:" .. row[4])
  end
  redis.call("DEL", key)
  redis.call("ZREM", "chaos:expiry", id)
end
redis.call("ZREM", "chaos:open:" .. row[3], id)
redis.call("DEL", "chaos:secrets:" .. id, "chaos:pieces:" .. id, "chaos:steps:" .. id)
return 1
