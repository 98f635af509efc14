package v1alpha1

// Condition types. Ready, Reconciling and Stalled follow kstatus.
const (
	// ConditionReady is True on a workload when every desired replica is placed, ready and
	// current, and on a RemoteCluster while its heartbeat arrives.
	ConditionReady = "Ready"
	// ConditionPlaced is True when every replica has a cluster and none is moving.
	ConditionPlaced = "Placed"
	// ConditionReconciling is True while the hub expects the workload to become ready by itself.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is True while the hub can't act until someone corrects its input.
	ConditionStalled = "Stalled"
)

// Reasons on a workload's conditions.
const (
	// ReasonReady: every desired replica is ready and current.
	ReasonReady = "Ready"
	// ReasonProgressing: pods are starting, updating or stopping.
	ReasonProgressing = "Progressing"
	// ReasonFailing: a cluster reports a problem.
	ReasonFailing = "Failing"
	// ReasonClusterSilent: a cluster that holds replicas doesn't report.
	ReasonClusterSilent = "ClusterSilent"
	// ReasonRemoving: the workload is being deleted.
	ReasonRemoving = "Removing"
	// ReasonPlaced: every replica has a cluster.
	ReasonPlaced = "Placed"
	// ReasonMoving: some replicas stay where they are until their replacements are ready.
	ReasonMoving = "Moving"
	// ReasonPinned: replicas that should leave a cluster stay there, because spec.volumes is Pinned.
	ReasonPinned = "Pinned"
	// ReasonUnplaced: some replicas have no cluster to go to.
	ReasonUnplaced = "Unplaced"
	// ReasonFailedOver: a silent cluster's share has been replaced elsewhere.
	ReasonFailedOver = "FailedOver"
	// ReasonFailoverHeld: so many clusters are silent that the hub suspects itself, and replaces nothing.
	ReasonFailoverHeld = "FailoverHeld"
	// ReasonSpilled: replicas that a cluster had no room for run elsewhere.
	ReasonSpilled = "Spilled"
	// ReasonAwaitingApproval: a stage of the rollout needs approval.
	ReasonAwaitingApproval = "AwaitingApproval"
	// ReasonPaused: spec.rollout.paused holds the rollout.
	ReasonPaused = "Paused"
	// ReasonRolloutHalted: a cluster missed the rollout's deadline, and no other is updated.
	ReasonRolloutHalted = "RolloutHalted"
	// ReasonRolledBack: a cluster missed the rollout's deadline, and all were sent the last good revision.
	ReasonRolledBack = "RolledBack"
	// ReasonInvalidSpec: the spec has a fault that the API server couldn't catch.
	ReasonInvalidSpec = "InvalidSpec"
	// ReasonMissingInput: an object that the spec names doesn't exist at the hub.
	ReasonMissingInput = "MissingInput"
	// ReasonHubError: the hub's API server refuses one of the hub's writes.
	ReasonHubError = "HubError"
)

// Reasons on a RemoteCluster's Ready condition.
const (
	// ReasonHeartbeat: the agent's heartbeat arrives.
	ReasonHeartbeat = "Heartbeat"
	// ReasonNeverJoined: no heartbeat has arrived yet.
	ReasonNeverJoined = "NeverJoined"
	// ReasonSilent: four heartbeats in a row were missed.
	ReasonSilent = "Silent"
	// ReasonSetupFailed: the hub can't create the cluster's namespace or access.
	ReasonSetupFailed = "SetupFailed"
)

// Values of a RemoteCluster's status.pushReason.
const (
	// PushLeaseHeld: the hub has reached the spoke, and waits for an agent or another hub to give up its Lease.
	PushLeaseHeld = "LeaseHeld"
	// PushUnreachable: the hub can't connect to the spoke's API server.
	PushUnreachable = "Unreachable"
	// PushTimeout: the spoke's API server doesn't answer.
	PushTimeout = "Timeout"
	// PushUnauthorized: the spoke refuses the hub's credentials.
	PushUnauthorized = "Unauthorized"
	// PushForbidden: the hub's account on the spoke lacks a right.
	PushForbidden = "Forbidden"
	// PushMissingCRD: the spoke lacks Flotilla's CRD.
	PushMissingCRD = "MissingCRD"
	// PushFailed: any other cause, such as a bad kubeconfig.
	PushFailed = "Failed"
)

// Reasons of problems that Flotilla names itself. Others are Kubernetes' own, such as
// ImagePullBackOff, CrashLoopBackOff, OOMKilled and Unschedulable.
const (
	// ProblemConflict: an object of the same name exists on the spoke and isn't this workload's.
	ProblemConflict = "Conflict"
	// ProblemApplyFailed: the spoke's API server refuses an object.
	ProblemApplyFailed = "ApplyFailed"
	// ProblemNamespaceNotAllowed: the spoke's owner hasn't opened the namespace to Flotilla.
	ProblemNamespaceNotAllowed = "NamespaceNotAllowed"
	// ProblemFieldContested: something on the spoke keeps undoing a field.
	ProblemFieldContested = "FieldContested"
	// ProblemReportRefused: the hub's API server takes a report only without its details.
	ProblemReportRefused = "ReportRefused"
	// ProblemRemovalBlocked: a pod outlives the objects of a share that is being removed.
	ProblemRemovalBlocked = "RemovalBlocked"
	// ProblemAgentTooOld: an order needs a later protocol than the cluster's agent speaks.
	ProblemAgentTooOld = "AgentTooOld"
	// ProblemForbidden: a right is missing on the spoke. The message says how its owner grants it.
	ProblemForbidden = "Forbidden"
	// ProblemKindNotServed: the spoke doesn't serve the kind of one of the workload's objects.
	ProblemKindNotServed = "KindNotServed"
	// ProblemWatchFailed: the agent can't watch the kind of one of the workload's objects.
	ProblemWatchFailed = "WatchFailed"
	// ProblemImmutableField: a change needs the object to be replaced.
	ProblemImmutableField = "ImmutableField"
	// ProblemObjectUnhealthy: an object of a ManifestWorkload, other than the divided one, isn't healthy.
	ProblemObjectUnhealthy = "ObjectUnhealthy"
	// ProblemPodSecurityNotEnforced: a ManifestWorkload could make pods that the hub never sees, and
	// the spoke's namespace doesn't enforce Pod Security baseline.
	ProblemPodSecurityNotEnforced = "PodSecurityNotEnforced"
	// ProblemUpdateHeld: the divided object is paused, or its update strategy leaves pods on an earlier template.
	ProblemUpdateHeld = "UpdateHeld"
	// ProblemNoController: substrate's controller makes no Deployment for a native WorkerPool.
	ProblemNoController = "NoController"
	// ProblemUnsupportedField: the spoke's substrate has no field for one that a WorkerPool sets.
	ProblemUnsupportedField = "UnsupportedField"
	// ProblemStaleDeployment: a native WorkerPool still owns the Deployment of an earlier substrate.
	ProblemStaleDeployment = "StaleDeployment"
	// ProblemQuotaExceeded: a ResourceQuota refuses pods.
	ProblemQuotaExceeded = "QuotaExceeded"
	// ProblemFailedCreate: admission refuses pods.
	ProblemFailedCreate = "FailedCreate"
	// ProblemUnboundClaim: a pod waits for a volume claim.
	ProblemUnboundClaim = "UnboundClaim"
	// ProblemMissingConfig: a pod needs a ConfigMap or Secret that the spoke lacks.
	ProblemMissingConfig = "MissingConfig"
)
