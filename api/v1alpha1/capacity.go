package v1alpha1

// Bounds on a capacity report.
const (
	// MaxNodeShapes is the most shapes that a cluster reports.
	MaxNodeShapes = 24
	// MaxOtherResources is the most resources in a Resources, besides CPU, memory and pods.
	MaxOtherResources = 8
	// MaxShapeTaints is the most taints that a shape lists.
	MaxShapeTaints = 4
	// MaxCountedLength is the longest that Capacity.Counted gets, in bytes.
	MaxCountedLength = 24576
)

// Capacity is the room on a spoke's nodes that are ready and not cordoned.
type Capacity struct {
	// Allocatable adds up what those nodes offer to pods.
	// +optional
	Allocatable Resources `json:"allocatable,omitzero"`

	// Free is what the requests of the pods on them leave of that.
	// +optional
	Free Resources `json:"free,omitzero"`

	// NodeShapes groups the nodes by what each has free. Fit is judged from these, not from the sums.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=24
	NodeShapes []NodeShape `json:"nodeShapes,omitempty"`

	// Counted says how many of each Bundle's pods these figures include, so that the hub can set
	// room aside for the rest. It is words of the form <last 12 characters of the Bundle's
	// name>=<pods>, and ends in "..." if some didn't fit.
	// +optional
	// +kubebuilder:validation:MaxLength=24576
	Counted string `json:"counted,omitempty"`
}

// NodeShape is a group of nodes with like room.
type NodeShape struct {
	// Nodes counts them.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	Nodes int32 `json:"nodes"`

	// Free is the least that each has free.
	Free Resources `json:"free"`

	// Taints are those that keep pods off the nodes.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	Taints []NodeTaint `json:"taints,omitempty"`
}

// NodeTaint is a taint of a spoke's node.
type NodeTaint struct {
	// Key is the taint's.
	// +kubebuilder:validation:MaxLength=128
	Key string `json:"key"`

	// Value is the taint's.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Value string `json:"value,omitempty"`

	// Effect is NoSchedule or NoExecute.
	// +kubebuilder:validation:Enum=NoSchedule;NoExecute
	Effect string `json:"effect"`
}

// Resources holds amounts as plain integers, since a quantity can pass a schema and still not parse.
type Resources struct {
	// MilliCPU is in thousandths of a CPU.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MilliCPU int64 `json:"milliCPU,omitempty"`

	// Memory is in bytes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Memory int64 `json:"memory,omitempty"`

	// Pods is a number of pods.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Pods int64 `json:"pods,omitempty"`

	// Other holds GPUs and other extended resources, huge pages and ephemeral storage, by name.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Other []ResourceAmount `json:"other,omitempty"`
}

// ResourceAmount is so much of one resource.
type ResourceAmount struct {
	// Name is the resource's, such as nvidia.com/gpu.
	// +kubebuilder:validation:MaxLength=96
	Name string `json:"name"`

	// Amount is in the resource's own unit.
	// +kubebuilder:validation:Minimum=0
	Amount int64 `json:"amount"`
}
