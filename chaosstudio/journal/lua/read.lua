-- The oldest entries of each workspace in turn, so that none waits behind another's flood.
-- ARGV: the most entries, and about the most bytes. Gives an id, a head and a payload for each.
local entries_left, bytes_left, found = tonumber(ARGV[1]), tonumber(ARGV[2]), {}
local streams, after = redis.call("SRANDMEMBER", "chaos:waiting", 1000), {}

while #streams > 0 do
  local unfinished = {}
  for _, stream in ipairs(streams) do
    if entries_left <= 0 or bytes_left <= 0 then return found end
    local share = math.min(50, entries_left)
    local rows = redis.call("XRANGE", stream, after[stream] or "-", "+", "COUNT", share)
    for _, row in ipairs(rows) do
      found[#found + 1] = stream .. " " .. row[1]
      found[#found + 1] = row[2][1]
      found[#found + 1] = row[2][2]
      after[stream], bytes_left = "(" .. row[1], bytes_left - #row[2][2]
    end
    entries_left = entries_left - #rows
    if #rows == share then unfinished[#unfinished + 1] = stream end
  end
  streams = unfinished
end
return found
