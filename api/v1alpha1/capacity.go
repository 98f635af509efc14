package v1alpha1

// Bounds on a capacity report.
const (
	// MaxNodeShapes is the maximum number of node shapes that a cluster reports.
	MaxNodeShapes = 24
	// MaxOtherResources is the maximum length of Resources.Other.
	MaxOtherResources = 8
	// MaxShapeTaints is the maximum number of taints in a node shape.
	MaxShapeTaints = 4
	// MaxCountedLength is the maximum length of Capacity.Counted, in bytes.
	MaxCountedLength = 24576
	// MaxNodeLabelSets is the maximum length of NodeLabelReport.Sets.
	MaxNodeLabelSets = 32
	// MaxOrphanRequests is the maximum length of Capacity.OrphanRequests.
	MaxOrphanRequests = 100
)

// Capacity describes the resources of a spoke's nodes that are ready and not
// cordoned.
type Capacity struct {
	// Allocatable is the sum of the allocatable resources of the nodes that are
	// ready and not cordoned.
	// +optional
	Allocatable Resources `json:"allocatable,omitzero"`

	// Free is allocatable minus the resource requests of the pods on those nodes.
	// +optional
	Free Resources `json:"free,omitzero"`

	// SchedulableNodes is the number of those nodes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	SchedulableNodes int32 `json:"schedulableNodes,omitempty"`

	// MaxNodeAllocatable is, for each resource, the most that one of those nodes
	// has allocatable. A pod that requests more fits on no node.
	// +optional
	MaxNodeAllocatable Resources `json:"maxNodeAllocatable,omitzero"`

	// NodeShapes groups the nodes that are ready and not cordoned by their taints,
	// labels and free resources. The hub uses these groups, not the totals, to
	// decide how many pods fit. For example, a pod that requests 8 CPUs does not
	// fit on three nodes with 4 free CPUs each.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=24
	NodeShapes []NodeShape `json:"nodeShapes,omitempty"`

	// NodeLabels says which labels the cluster's nodes have, including the nodes
	// that are full, cordoned or not ready. Older agents leave it unset.
	// +optional
	NodeLabels NodeLabelReport `json:"nodeLabels,omitzero"`

	// Counted says how many of each Bundle's pods are already subtracted from the
	// free resources, so that the hub can reserve capacity for the rest. For
	// example, "0123456789ab=3" means 3 pods of the Bundle whose name ends in
	// those 12 characters. Entries are separated by spaces. The list ends in "..."
	// if it was truncated.
	// +optional
	// +kubebuilder:validation:MaxLength=24576
	Counted string `json:"counted,omitempty"`

	// OrphanRequests lists, for each namespace, what the pods of the cluster's
	// orphans request. An orphan is a workload that still runs on the cluster but
	// has no Bundle on the hub. Pods that have finished or are terminating don't
	// count. The list is sorted by namespace. If there are more than 100
	// namespaces, it has those that request the most.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	OrphanRequests []NamespaceRequests `json:"orphanRequests,omitempty"`
}

// NamespaceRequests is what some pods of one namespace request.
type NamespaceRequests struct {
	// Namespace is the namespace of the pods' workloads on the hub.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// Requests is the sum of the pods' requests, and the number of pods.
	Requests Resources `json:"requests"`
}

// NodeShape is a group of nodes that have the same taints and similar free
// resources.
type NodeShape struct {
	// Nodes is the number of nodes in the group.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	Nodes int32 `json:"nodes"`

	// Free is the amount of each resource that is free on every node in the group.
	// Some nodes may have more.
	Free Resources `json:"free"`

	// Taints are the nodes' taints that prevent pods from being scheduled.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	Taints []NodeTaint `json:"taints,omitempty"`

	// Labels are the nodes' labels whose keys are in nodeLabels.keys.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=11
	Labels []NodeLabel `json:"labels,omitempty"`
}

// NodeLabelReport describes the labels of all of a spoke's nodes.
type NodeLabelReport struct {
	// Keys are the label keys that the report covers: kubernetes.io/os,
	// kubernetes.io/arch, ate.dev/sandboxClass and those in spec.nodeLabelKeys. If
	// the nodes have more than 32 combinations of these labels, the keys with the
	// most values are left out. The hub assumes that every node meets a pod's
	// requirement on a key that is not listed.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=11
	// +kubebuilder:validation:items:MaxLength=317
	Keys []string `json:"keys,omitempty"`

	// Sets lists every combination of those labels that a node has.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Sets []NodeLabelSet `json:"sets,omitempty"`
}

// NodeLabelSet is a combination of labels that at least one node has.
type NodeLabelSet struct {
	// Labels are the labels. The nodes have no label with another of the reported
	// keys.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=11
	Labels []NodeLabel `json:"labels,omitempty"`

	// Schedulable is true if one of the nodes is ready and not cordoned.
	// +optional
	Schedulable bool `json:"schedulable,omitempty"`
}

// NodeLabel is a label on a spoke's nodes.
type NodeLabel struct {
	// Key is the key of the label.
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`

	// Value is the value of the label.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Value string `json:"value,omitempty"`

	// Mixed is true if the nodes of a shape differ in this label. The hub then
	// assumes that they meet any requirement on it.
	// +optional
	Mixed bool `json:"mixed,omitempty"`
}

// NodeTaint is a taint on a spoke's node.
type NodeTaint struct {
	// Key is the key of the taint.
	// +kubebuilder:validation:MaxLength=128
	Key string `json:"key"`

	// Value is the value of the taint.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Value string `json:"value,omitempty"`

	// Effect is the effect of the taint: NoSchedule or NoExecute.
	// +kubebuilder:validation:Enum=NoSchedule;NoExecute
	Effect string `json:"effect"`
}

// Resources contains amounts of compute resources. They are integers rather
// than quantities, because a quantity can pass schema validation and still
// fail to parse.
type Resources struct {
	// MilliCPU is the amount of CPU, in thousandths of a core.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MilliCPU int64 `json:"milliCPU,omitempty"`

	// Memory is the amount of memory, in bytes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Memory int64 `json:"memory,omitempty"`

	// Pods is the number of pods.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Pods int64 `json:"pods,omitempty"`

	// Other lists the amounts of other resources: GPUs and other extended
	// resources, huge pages and ephemeral storage.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Other []ResourceAmount `json:"other,omitempty"`
}

// ResourceAmount is an amount of one resource.
type ResourceAmount struct {
	// Name is the name of the resource, such as nvidia.com/gpu.
	// +kubebuilder:validation:MaxLength=96
	Name string `json:"name"`

	// Amount is the amount in the resource's own unit, such as devices or bytes.
	// +kubebuilder:validation:Minimum=0
	Amount int64 `json:"amount"`
}
