package v1alpha1

// Labels that Flotilla sets.
const (
	// LabelCluster holds a cluster's name, on its RemoteCluster and on what the hub keeps for it.
	LabelCluster = "flotilla.dev/cluster"
	// LabelKind holds the kind of the workload that an object belongs to.
	LabelKind = "flotilla.dev/kind"
	// LabelNamespace holds the namespace of the workload that a Bundle belongs to.
	LabelNamespace = "flotilla.dev/namespace"
	// LabelName holds the name of the workload that an object belongs to.
	LabelName = "flotilla.dev/name"
	// LabelBundle holds the name of the Bundle that an object was created for.
	LabelBundle = "flotilla.dev/bundle"
	// LabelRevision holds the ID of the revision in a ControllerRevision.
	LabelRevision = "flotilla.dev/revision"
	// LabelManagedBy is set to ManagedBy on what Flotilla creates.
	LabelManagedBy = "app.kubernetes.io/managed-by"
	// ManagedBy is the value of LabelManagedBy.
	ManagedBy = "flotilla"
)

// Labels that users set.
const (
	// LabelPropagate, set to "true" on a ConfigMap or Secret at the hub, sends it to the spokes
	// with the workloads that refer to it. "false" hands it back to the spokes.
	LabelPropagate = "flotilla.dev/propagate"
	// LabelOCM, set to "true" on a RemoteCluster, makes it follow the ManagedCluster of its name.
	// The hub sets it on those that it imports.
	LabelOCM = "flotilla.dev/ocm"
	// LabelAllow, set to "true" on a spoke's namespace, lets Flotilla use it.
	LabelAllow = "flotilla.dev/allow"
)

// Requests: annotations that users set on a workload.
const (
	// AnnotationAdopt, set to "true", takes over same-named objects on the spokes.
	AnnotationAdopt = "flotilla.dev/adopt"
	// AnnotationApprove, set to <revision>/<stage>, lets that stage of that revision's rollout go on.
	AnnotationApprove = "flotilla.dev/approve"
	// AnnotationRebalance, set to any new value, divides the replicas afresh, once.
	AnnotationRebalance = "flotilla.dev/rebalance"
	// AnnotationOnDelete, set to OnDeleteKeep, leaves the pods running when the workload is deleted.
	AnnotationOnDelete = "flotilla.dev/on-delete"
	// OnDeleteKeep is the only value of AnnotationOnDelete.
	OnDeleteKeep = "keep"
)

// Keys of the taints that the plugin puts on a RemoteCluster.
const (
	// TaintCordon has effect NoSelectIfNew: the cluster keeps its replicas and gets no more.
	TaintCordon = "flotilla.dev/cordon"
	// TaintDrain has effect NoSelect: the cluster's replicas move off.
	TaintDrain = "flotilla.dev/drain"
)

// AnnotationRecreate is set to "true" on an object in a ManifestWorkload. It lets the agent delete and
// create the object when a change touches an immutable field. That stops the object's pods.
const AnnotationRecreate = "flotilla.dev/recreate"

// AnnotationTemplateHash on a pod identifies the template that it was made from.
const AnnotationTemplateHash = "flotilla.dev/template-hash"

// Finalizer holds an object at the hub until Flotilla has dealt with what depends on it.
const Finalizer = "flotilla.dev/cleanup"
