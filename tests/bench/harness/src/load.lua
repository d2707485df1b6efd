-- Sends the requests of a file in turn, each with a new id, and checks every response.
-- Arguments: the file, the id in its requests, text that a result holds, progress events per call.

local requests, sent, id, wanted, events = {}, 0
wrong = 0

function init(args)
  id, wanted, events = tonumber(args[2]), args[3], tonumber(args[4])
  for text in assert(io.open(args[1], "rb")):read("*a"):gmatch("[^\f]+") do
    local first, last = text:find(args[2], 1, true)
    requests[#requests + 1] = { text:sub(1, first - 1), text:sub(last + 1) }
  end
end

function request()
  sent = sent + 1
  local halves = requests[sent % #requests + 1]
  return halves[1] .. (id + sent) .. halves[2]
end

local function progress_in(body)
  local count, at = -1, 0
  while at do
    count, at = count + 1, body:find("notifications/progress", at + 1, true)
  end
  return count
end

function response(status, _, body)
  if status ~= 200 or not body:find(wanted, 1, true) or (events > 0 and progress_in(body) ~= events) then
    wrong = wrong + 1
  end
end

local worker

function setup(thread)
  worker = thread
end

function done(summary, latency)
  local errors = summary.errors
  local failed = worker:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  io.write(string.format("calls= %d failed= %d micros= %d p99= %d\n",
    summary.requests, failed, summary.duration, latency:percentile(99)))
end
