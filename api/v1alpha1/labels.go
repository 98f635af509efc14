package v1alpha1

// Labels that Flotilla sets.
const (
	// LabelCluster is a cluster's name. It is set on the RemoteCluster, and on the objects that the hub
	// creates for that cluster.
	LabelCluster = "flotilla.dev/cluster"
	// LabelKind is the kind of the workload that an object belongs to.
	LabelKind = "flotilla.dev/kind"
	// LabelNamespace is the namespace of the workload that a Bundle belongs to.
	LabelNamespace = "flotilla.dev/namespace"
	// LabelName is the name of the workload that an object belongs to.
	LabelName = "flotilla.dev/name"
	// LabelBundle is the name of the Bundle that an object was created for.
	LabelBundle = "flotilla.dev/bundle"
	// LabelRevision is the ID of the revision in a ControllerRevision.
	LabelRevision = "flotilla.dev/revision"
	// LabelManagedBy is set to ManagedBy on the objects that Flotilla creates.
	LabelManagedBy = "app.kubernetes.io/managed-by"
	// ManagedBy is the value of LabelManagedBy.
	ManagedBy = "flotilla"
)

// Labels that users set.
const (
	// LabelPropagate is set on a ConfigMap or Secret at the hub. With "true", the object is copied to the
	// spokes with the workloads that refer to it. With "false", those workloads use each spoke's own
	// object of that name.
	LabelPropagate = "flotilla.dev/propagate"
	// LabelOCM is set to "true" on a RemoteCluster to sync it from the ManagedCluster of the same name.
	// The hub sets it on the clusters that it imports.
	LabelOCM = "flotilla.dev/ocm"
	// LabelAllow is set to "true" on a spoke's namespace to let Flotilla use that namespace.
	LabelAllow = "flotilla.dev/allow"
)

// Annotations that users set on a workload.
const (
	// AnnotationAdopt is set to "true" to take over existing objects of the same names on the spokes.
	AnnotationAdopt = "flotilla.dev/adopt"
	// AnnotationApprove is set to <revision>/<stage> to approve that stage of that revision's rollout.
	AnnotationApprove = "flotilla.dev/approve"
	// AnnotationChangeCause says why a workload was changed. The hub records it with the current revision.
	AnnotationChangeCause = "kubernetes.io/change-cause"
	// AnnotationRebalance is set to any new value to divide all replicas again, once.
	AnnotationRebalance = "flotilla.dev/rebalance"
	// AnnotationOnDelete is set to OnDeleteKeep to leave the pods running when the workload is deleted.
	AnnotationOnDelete = "flotilla.dev/on-delete"
	// OnDeleteKeep is the only value of AnnotationOnDelete.
	OnDeleteKeep = "keep"
)

// Keys of the taints that the plugin puts on a RemoteCluster.
const (
	// TaintCordon has effect NoSelectIfNew: the cluster keeps its replicas and gets no more.
	TaintCordon = "flotilla.dev/cordon"
	// TaintDrain has effect NoSelect: the cluster's replicas move to other clusters.
	TaintDrain = "flotilla.dev/drain"
)

// AnnotationRecreate is set to "true" on an object in a ManifestWorkload. It lets the agent delete and
// recreate the object when an immutable field changes. That stops the object's pods.
const AnnotationRecreate = "flotilla.dev/recreate"

// AnnotationTemplateHash is set on a pod, and identifies the template that the pod was created from.
const AnnotationTemplateHash = "flotilla.dev/template-hash"

// AnnotationRestartedAt is set on a pod to its workload's spec.restartedAt, if the workload has one.
// The pods of a native WorkerPool have a toleration with this key instead.
const AnnotationRestartedAt = "flotilla.dev/restarted-at"

// Finalizer delays the deletion of an object at the hub until Flotilla has cleaned up what depends on
// the object.
const Finalizer = "flotilla.dev/cleanup"
