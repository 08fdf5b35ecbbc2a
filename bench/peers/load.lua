-- Sends the requests of a file (one a line: key, tab, body) in turn, and checks every reply.
local requests, position, rows = {}, 0, 0
local threads = {}
wrong = 0

function setup(thread) table.insert(threads, thread) end

function init(args)
  rows = tonumber(args[2])
  for line in io.lines(args[1]) do
    local key, body = line:match("([^\t]*)\t(.*)")
    wrk.headers["Authorization"] = "Bearer " .. key
    table.insert(requests, wrk.format("POST", nil, nil, body))
  end
end

function request()
  position = position % #requests + 1
  return requests[position]
end

-- A request's id is its ticket's id, so a reply shows whether it holds the row that was asked for.
local function holdsRows(body)
  if rows == 1 then
    local id = body:match('"id":(%d+)')
    return id and (body:find('\\"id\\":' .. id .. ',', 1, true) or body:find('\\"id\\":' .. id .. '}', 1, true))
  end
  local count, at = 0, 1
  while true do
    at = body:find("created_at", at + 10, true)
    if not at then return count == rows end
    count = count + 1
  end
end

function response(status, _, body)
  if status ~= 200 or not holdsRows(body) then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('\n{"calls":%d,"seconds":%f,"p50Ms":%f,"p99Ms":%f,"wrong":%d}\n',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout))
end
