-- Argo CD's health check for Flotilla's kinds. It uses none of Lua's optional libraries.

-- Health by the reason of the Ready condition. Any other reason is temporary, and counts as Progressing.
local health = {
  AwaitingApproval = "Suspended",
  Paused = "Suspended",
  ClusterSilent = "Unknown",
  Silent = "Unknown",
  Failing = "Degraded",
  Unplaced = "Degraded",
  HubError = "Degraded",
  SetupFailed = "Degraded",
  AgentTooOld = "Degraded",
  NoMetricsAPI = "Degraded",
  MetricsForbidden = "Degraded",
  MetricsFailing = "Degraded",
  FailedUpdateScale = "Degraded",
}

local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready, stalled = conditions.Ready, conditions.Stalled
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the hub to see this generation." }
end
if stalled ~= nil and stalled.status == "True" then
  return { status = "Degraded", message = stalled.message }
end
if ready.status == "True" then
  return { status = "Healthy", message = ready.message }
end
return { status = health[ready.reason] or "Progressing", message = ready.message }
