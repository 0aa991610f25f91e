-- Remove entries up to an id. ARGV: a stream and its last stored id, then the next pair.
for at = 1, #ARGV, 2 do
  local stream, milliseconds, number = ARGV[at], string.match(ARGV[at + 1], "(%d+)-(%d+)")
  redis.call("XTRIM", stream, "MINID", milliseconds .. "-" .. (number + 1))
  if redis.call("XLEN", stream) == 0 then
    redis.call("SREM", "chaos:waiting", stream)
  end
end
