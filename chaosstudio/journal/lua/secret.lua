-- Set a secret of a run that is still open. ARGV: the run's id, a name, the encrypted value.
if redis.call("HGET", "chaos:run:" .. ARGV[1], "open") == "1" then
  redis.call("HSET", "chaos:secrets:" .. ARGV[1], ARGV[2], ARGV[3])
end
