-- Argo CD's health check for InputManifests and Bundles. docs/gitops.md says how to install it.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Keelson has not seen this generation yet" }
end

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready = conditions.Ready or {}

local health = "Progressing"
if ready.status == "True" then
  health = "Healthy"
elseif conditions.Stalled or ready.reason == "WorkflowFailed" or ready.reason == "Failed" then
  health = "Degraded"
else
  -- It is suspended only if every cluster that is not ready is paused.
  local paused, others = false, false
  for _, cluster in pairs(status.clusters or {}) do
    paused = paused or cluster.health == "Paused"
    others = others or (cluster.health ~= "Paused" and cluster.state ~= "DONE")
  end
  if paused and not others then
    health = "Suspended"
  end
end
return { status = health, message = ready.message }
