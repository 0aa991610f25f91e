-- A batch of steps, as `interface.Step` describes them.
-- ARGV: the writer's id, the batch's number, the time, then four values for each step.
local memory = "chaos:writer:" .. ARGV[1]
local last = redis.call("HMGET", memory, "number", "results")
if last[1] == ARGV[2] then
  return last[2] -- The reply to this batch was lost, and it has been sent again.
end

local now, runs, results = tonumber(ARGV[3]), {}, {}

local function read(id)
  if runs[id] == nil then
    local key = "chaos:run:" .. id
    local row = redis.call(
      "HMGET", key, "open", "expires_at", "calls", "bytes", "max_calls", "max_bytes", "workspace",
      "count:confided")
    runs[id] = row[1] and {
      key = key,
      open = row[1] == "1" and tonumber(row[2]) > now,
      calls = tonumber(row[3]),
      bytes = tonumber(row[4]),
      max_calls = tonumber(row[5]),
      max_bytes = tonumber(row[6]),
      stream = "chaos:entries:" .. row[7],
      confided = tonumber(row[8]) or 0,
    }
  end
  return runs[id]
end

local function count(run, name)
  return redis.call("HINCRBY", run.key, "count:" .. name, 1)
end

local function append(run, id, kind, seq, payload)
  redis.call("XADD", run.stream, "*", id .. " " .. kind .. " " .. seq, payload)
  run.bytes, run.changed = run.bytes + #payload, true
end

local function step_of(run, id, conversation)
  if conversation == "" then return tonumber(redis.call("HGET", run.key, "count:step")) or 0 end
  local step = tonumber(redis.call("HGET", "chaos:steps:" .. id, conversation))
  if not step then
    step = count(run, "steps")
    if run.open then redis.call("HSET", "chaos:steps:" .. id, conversation, step) end
  end
  redis.call("HSET", run.key, "count:step", step)
  return step
end

local function take(kind, id, detail, payload)
  local run = read(id)
  if not run then return { -1 } end
  if kind == "count" then return { count(run, detail) } end
  if kind == "step" then return { step_of(run, id, detail) } end
  if kind == "end" then
    append(run, id, kind, detail, payload)
    return { 0 }
  end
  local known, rest = string.match(detail, "^(%d*);(.*)$")
  local lacks_secrets = known and known ~= "" and run.confided > tonumber(known)
  if kind == "late_start" or kind == "piece" then
    if lacks_secrets then return { -4, run.confided } end
    if kind == "late_start" then
      append(run, id, "start", rest, payload)
    elseif redis.call("SADD", "chaos:pieces:" .. id, rest) == 1 then
      append(run, id, kind, 0, payload)
    end
    return { 0 }
  end
  if not run.open then return { -1 } end
  if kind == "open" then return { 0 } end
  if run.bytes >= run.max_bytes and not (kind == "note" and detail ~= "") then return { -3 } end
  if kind == "note" then
    append(run, id, kind, 0, payload)
    return { 0 }
  end
  if run.calls >= run.max_calls then return { -2 } end
  if lacks_secrets then return { -4, run.confided } end
  run.calls, run.changed = run.calls + 1, true
  if kind == "start" then append(run, id, kind, run.calls, payload) end
  local result = { run.calls }
  for name in string.gmatch(rest, "[^,]+") do
    result[#result + 1] = count(run, name)
  end
  return result
end

local writes = false
for at = 4, #ARGV, 4 do
  results[#results + 1] = take(ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3])
  writes = writes or ARGV[at] ~= "open"
end
for _, run in pairs(runs) do
  if run and run.changed then
    redis.call("HSET", run.key, "calls", run.calls, "bytes", run.bytes)
    redis.call("SADD", "chaos:waiting", run.stream)
  end
end
results = cjson.encode(results)
if writes then
  redis.call("HSET", memory, "number", ARGV[2], "results", results)
  redis.call("HINCRBY", memory, "writes", 1)
  redis.call("EXPIRE", memory, 3600)
end
return results
