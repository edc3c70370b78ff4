-- Run from this folder: lua health_test.lua
local function health(status)
  obj = { metadata = { generation = 2 }, status = status }
  return dofile("health.lua").status
end

local function unready(reason, other, clusters)
  local conditions = { { type = "Ready", status = "False", reason = reason }, { type = other, status = "True" } }
  return { observedGeneration = 2, conditions = conditions, clusters = clusters }
end

local ready = { { type = "Ready", status = "True" } }
local paused = { health = "Paused", state = "IN_PROGRESS" }
local cases = {
  { "Progressing", nil },
  { "Progressing", { observedGeneration = 1, conditions = ready } },
  { "Healthy", { observedGeneration = 2, conditions = ready } },
  { "Progressing", unready("SecretNotFound", "Reconciling") },
  { "Degraded", unready("InvalidManifest", "Stalled") },
  { "Degraded", unready("WorkflowFailed", "Reconciling") },
  { "Degraded", unready("Failed", "Reconciling", { { state = "Failed" } }) },
  { "Suspended", unready("InProgress", "Reconciling", { a = paused, b = { health = "Ready", state = "DONE" } }) },
  { "Progressing", unready("InProgress", "Reconciling", { a = paused, b = { health = "Progressing" } }) },
}
for number, case in ipairs(cases) do
  local found = health(case[2])
  assert(found == case[1], ("case %d is %s, and not %s"):format(number, found, case[1]))
end
