package v1alpha1

// Condition types. Ready, Reconciling and Stalled follow kstatus.
const (
	// ConditionReady is True on a workload when every desired replica is placed, ready and up to date. It
	// is True on a RemoteCluster while the cluster's heartbeats arrive.
	ConditionReady = "Ready"
	// ConditionPlaced is True when every replica is assigned to a cluster and no replica is moving.
	ConditionPlaced = "Placed"
	// ConditionReconciling is True while the hub expects the workload to become ready by itself.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is True while the hub can't make progress until someone corrects the workload or an
	// object that it refers to.
	ConditionStalled = "Stalled"
)

// Reasons on a workload's conditions.
const (
	// ReasonReady means that every desired replica is ready and up to date.
	ReasonReady = "Ready"
	// ReasonProgressing means that pods are starting, updating or stopping.
	ReasonProgressing = "Progressing"
	// ReasonFailing means that a cluster reports a problem that isn't transient.
	ReasonFailing = "Failing"
	// ReasonClusterSilent means that a cluster with replicas has stopped sending heartbeats.
	ReasonClusterSilent = "ClusterSilent"
	// ReasonRemoving means that the workload is being deleted.
	ReasonRemoving = "Removing"
	// ReasonPlaced means that every replica is assigned to a cluster.
	ReasonPlaced = "Placed"
	// ReasonMoving means that some replicas are waiting for their replacements on other clusters to be
	// ready.
	ReasonMoving = "Moving"
	// ReasonPinned means that replicas can't leave a cluster, because spec.volumes is Pinned.
	ReasonPinned = "Pinned"
	// ReasonUnplaced means that no cluster can take some of the replicas.
	ReasonUnplaced = "Unplaced"
	// ReasonFailedOver means that a silent cluster's replicas have been replaced on other clusters.
	ReasonFailedOver = "FailedOver"
	// ReasonFailoverHeld means that failover is suspended: so many clusters are silent that the fault is
	// more likely at the hub.
	ReasonFailoverHeld = "FailoverHeld"
	// ReasonSpilled means that replicas which a cluster had no capacity for run on other clusters.
	ReasonSpilled = "Spilled"
	// ReasonAwaitingApproval means that a stage of the rollout needs approval.
	ReasonAwaitingApproval = "AwaitingApproval"
	// ReasonPaused means that spec.rollout.paused holds the rollout.
	ReasonPaused = "Paused"
	// ReasonRolloutHalted means that the rollout has failed, or that no cluster can run its revision. No more
	// clusters are updated.
	ReasonRolloutHalted = "RolloutHalted"
	// ReasonRolledBack means that the rollout has failed, so all clusters were assigned the last good revision.
	ReasonRolledBack = "RolledBack"
	// ReasonInvalidSpec means that the spec has an error that the API server's validation can't catch.
	ReasonInvalidSpec = "InvalidSpec"
	// ReasonMissingInput means that an object which the spec refers to doesn't exist at the hub.
	ReasonMissingInput = "MissingInput"
	// ReasonHubError means that the hub's API server rejects one of the hub's writes.
	ReasonHubError = "HubError"
)

// Reasons on a RemoteCluster's Ready condition.
const (
	// ReasonHeartbeat means that the agent's heartbeats are arriving.
	ReasonHeartbeat = "Heartbeat"
	// ReasonNeverJoined means that no heartbeat has arrived yet.
	ReasonNeverJoined = "NeverJoined"
	// ReasonSilent means that four heartbeats in a row were missed.
	ReasonSilent = "Silent"
	// ReasonSetupFailed means that the hub can't create the cluster's namespace, service account or RBAC
	// objects.
	ReasonSetupFailed = "SetupFailed"
)

// Condition types that a RemoteCluster gets when it is first cordoned or drained.
const (
	// ConditionCordoned is True while the cluster has the taint flotilla.dev/cordon.
	ConditionCordoned = "Cordoned"
	// ConditionDrained is True while the cluster has the taint flotilla.dev/drain, and no workload is left on it.
	ConditionDrained = "Drained"
)

// Reasons on a RemoteCluster's Cordoned and Drained conditions, and of their events.
const (
	// ReasonCordoned means that the cluster gets no more replicas.
	ReasonCordoned = "Cordoned"
	// ReasonDraining means that the cluster has the drain taint, and still has workloads.
	ReasonDraining = "Draining"
	// ReasonDrained means that the last workload has left the cluster.
	ReasonDrained = "Drained"
	// ReasonUncordoned means that the condition's taint was removed.
	ReasonUncordoned = "Uncordoned"
)

// Values of a RemoteCluster's status.pushReason.
const (
	// PushLeaseHeld means that the hub has reached the spoke, and is waiting for an agent or another hub
	// to release the leader election Lease.
	PushLeaseHeld = "LeaseHeld"
	// PushUnreachable means that the hub can't connect to the spoke's API server.
	PushUnreachable = "Unreachable"
	// PushTimeout means that the spoke's API server doesn't respond, or is too busy.
	PushTimeout = "Timeout"
	// PushUnauthorized means that the spoke rejects the hub's credentials.
	PushUnauthorized = "Unauthorized"
	// PushForbidden means that the hub's account on the spoke lacks a permission.
	PushForbidden = "Forbidden"
	// PushMissingCRD means that the AppliedBundle CRD isn't installed on the spoke.
	PushMissingCRD = "MissingCRD"
	// PushFailed covers any other cause, such as an invalid kubeconfig.
	PushFailed = "Failed"
)

// Reasons of the problems that Flotilla defines. Other reasons come from Kubernetes, such as
// ImagePullBackOff, CrashLoopBackOff, OOMKilled and Unschedulable.
const (
	// ProblemConflict means that an object of the same name exists on the spoke and doesn't belong to this
	// workload.
	ProblemConflict = "Conflict"
	// ProblemApplyFailed means that the spoke's API server rejects an object.
	ProblemApplyFailed = "ApplyFailed"
	// ProblemNamespaceNotAllowed means that the spoke's owner hasn't allowed Flotilla to use the
	// namespace.
	ProblemNamespaceNotAllowed = "NamespaceNotAllowed"
	// ProblemFieldContested means that something on the spoke keeps reverting a field that the agent sets.
	ProblemFieldContested = "FieldContested"
	// ProblemReportRefused means that the hub's API server accepts the Bundle's status only without its
	// details.
	ProblemReportRefused = "ReportRefused"
	// ProblemStuckTerminating means that a deleted pod is still there a minute after its grace period has ended.
	ProblemStuckTerminating = "StuckTerminating"
	// ProblemRemovalBlocked means that a pod still runs after a removal has deleted the Bundle's objects.
	ProblemRemovalBlocked = "RemovalBlocked"
	// ProblemAgentTooOld means that the Bundle needs a later protocol than the cluster's agent supports.
	ProblemAgentTooOld = "AgentTooOld"
	// ProblemForbidden means that a permission is missing on the spoke. The message says how the spoke's
	// owner can grant it.
	ProblemForbidden = "Forbidden"
	// ProblemKindNotServed means that the spoke doesn't serve the kind of one of the workload's objects.
	ProblemKindNotServed = "KindNotServed"
	// ProblemWatchFailed means that the agent can't watch the kind of one of the workload's objects.
	ProblemWatchFailed = "WatchFailed"
	// ProblemImmutableField means that a change can be applied only by recreating the object.
	ProblemImmutableField = "ImmutableField"
	// ProblemObjectUnhealthy means that an object of a ManifestWorkload, other than the divided object,
	// isn't healthy.
	ProblemObjectUnhealthy = "ObjectUnhealthy"
	// ProblemPodSecurityNotEnforced means that a ManifestWorkload could create pods that the hub can't
	// check, and the spoke's namespace doesn't enforce the baseline Pod Security Standard.
	ProblemPodSecurityNotEnforced = "PodSecurityNotEnforced"
	// ProblemUpdateHeld means that the divided object is paused, or that its update strategy leaves pods
	// on an earlier template.
	ProblemUpdateHeld = "UpdateHeld"
	// ProblemNoController means that a controller on the spoke hasn't acted on a Deployment, a StatefulSet
	// or a native WorkerPool.
	ProblemNoController = "NoController"
	// ProblemUnsupportedField means that a WorkerPool sets a field which the spoke's version of substrate
	// lacks.
	ProblemUnsupportedField = "UnsupportedField"
	// ProblemStaleDeployment means that a native WorkerPool still owns a Deployment that an earlier
	// version of substrate created.
	ProblemStaleDeployment = "StaleDeployment"
	// ProblemQuotaExceeded means that a ResourceQuota rejects pods.
	ProblemQuotaExceeded = "QuotaExceeded"
	// ProblemFailedCreate means that admission control rejects pods.
	ProblemFailedCreate = "FailedCreate"
	// ProblemNotCreated means that pods are missing, and Kubernetes gives no reason.
	ProblemNotCreated = "NotCreated"
	// ProblemNotScheduled means that no scheduler has tried to place a pod.
	ProblemNotScheduled = "NotScheduled"
	// ProblemNodeNotReady means that a pod's node isn't ready, or has stopped reporting.
	ProblemNodeNotReady = "NodeNotReady"
	// ProblemEvicted means that a pod was stopped for its node's sake, as by node pressure, a shutdown, a
	// drain of the node or preemption.
	ProblemEvicted = "Evicted"
	// ProblemStorageLimitExceeded means that a kubelet evicted a pod for exceeding the pod's own limit on
	// ephemeral storage or on an emptyDir volume.
	ProblemStorageLimitExceeded = "StorageLimitExceeded"
	// ProblemPodRejected means that a kubelet refused to run a pod that was assigned to its node.
	ProblemPodRejected = "PodRejected"
	// ProblemReadinessGatesNotReady means that a pod's containers are ready, and one of its readiness
	// gates isn't.
	ProblemReadinessGatesNotReady = "ReadinessGatesNotReady"
	// ProblemNotRegistered means that an exec node runs, and isn't known to be online at its masters.
	ProblemNotRegistered = "NotRegistered"
	// ProblemDrainFailed means that an exec node is stopping, and its sidecar can't drain it.
	ProblemDrainFailed = "DrainFailed"
	// ProblemUnboundClaim means that a pod is waiting for a PersistentVolumeClaim to be bound.
	ProblemUnboundClaim = "UnboundClaim"
	// ProblemMissingConfig means that a pod needs a ConfigMap or Secret that doesn't exist on the spoke.
	ProblemMissingConfig = "MissingConfig"
)
