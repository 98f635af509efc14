package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func init() { register(&Bundle{}, &BundleList{}) }

// Bundle is one workload's share on one cluster. The hub writes its spec, and the cluster's agent
// its status.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.workload.kind`
// +kubebuilder:printcolumn:name="In",type=string,JSONPath=`.spec.workload.namespace`
// +kubebuilder:printcolumn:name="Workload",type=string,JSONPath=`.spec.workload.name`
// +kubebuilder:printcolumn:name="Share",type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.spec.revision`
// +kubebuilder:printcolumn:name="Remove",type=boolean,JSONPath=`.spec.remove`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Bundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	// +structType=atomic
	Spec BundleSpec `json:"spec"`
	// +optional
	// +structType=atomic
	Status BundleStatus `json:"status,omitzero"`
}

// WorkloadReference names a workload, or a ResourceBundleState, at the hub.
type WorkloadReference struct {
	// Kind is its kind in group flotilla.dev.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]+$`
	Kind string `json:"kind"`

	// Namespace is its namespace, at the hub and on the spokes.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[-a-z0-9]+$`
	Namespace string `json:"namespace"`

	// Name is its name.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[-a-z0-9.]+$`
	Name string `json:"name"`
}

// String gives the reference as people read it: "Runner team/ci".
func (r WorkloadReference) String() string {
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Protocol is the one that an agent of this version speaks. It rises with each addition to
// BundleSpec that an earlier agent must not ignore.
const Protocol = 2

// BundleSpec is the hub's order to one cluster.
type BundleSpec struct {
	// MinProtocol is the least protocol that an agent must speak to carry out this order. Absent
	// means 1. An agent that speaks less takes nothing of it, and reports AgentTooOld.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MinProtocol int32 `json:"minProtocol,omitempty"`

	// Workload is what this is a share of.
	Workload WorkloadReference `json:"workload"`

	// Replicas is the share. The agent sets it as spec.replicas on the scaleTarget.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas int32 `json:"replicas"`

	// Rendered is what to run and watch.
	Rendered `json:",inline"`

	// Adopt lets the agent take over same-named objects that no Bundle owns.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// Privileged is true for a ManifestWorkload whose namespace the RemoteCluster's
	// privilegedNamespaces selects. The spoke's namespace then needn't enforce Pod Security.
	// +optional
	Privileged bool `json:"privileged,omitempty"`

	// Replaced marks a share that was replaced elsewhere while the cluster was silent. It asks
	// nothing of the agent but an answer to the new generation, so that the hub has a fresh report
	// before it stops the replacements.
	// +optional
	Replaced bool `json:"replaced,omitempty"`

	// Remove orders the agent to delete what it created for this Bundle. Nothing else does.
	// +optional
	Remove bool `json:"remove,omitempty"`

	// RemoveLast makes that removal wait until the namespace's other workloads have no pod on the cluster.
	// A drain sets it for a ManifestWorkload that divides nothing, whose accounts and policies those pods may need.
	// +optional
	RemoveLast bool `json:"removeLast,omitempty"`

	// IssuedAt is when the hub last changed this spec, by its own clock. It tells a new order to
	// remove from one that a restored backup replays.
	// +optional
	IssuedAt metav1.MicroTime `json:"issuedAt,omitzero"`

	// Supersedes repeats status.held.token, once the hub has planned from that report.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Supersedes string `json:"supersedes,omitempty"`

	// Predecessors lists this Bundle's earlier orders, from the last that the agent answered, or
	// the latest 32 of them. An agent that holds one of these generations with another issuedAt
	// has it from another history.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Predecessors []PastOrder `json:"predecessors,omitempty"`
}

// MaxPredecessors is the most earlier orders that a Bundle lists.
const MaxPredecessors = 32

// PastOrder identifies an order that a Bundle gave before.
type PastOrder struct {
	// Generation is the Bundle's at the time.
	Generation int64 `json:"generation"`

	// IssuedAt is when the hub issued it.
	// +optional
	IssuedAt metav1.MicroTime `json:"issuedAt,omitzero"`
}

// Rendered is one revision of a workload, made for one cluster. It doesn't depend on the share.
type Rendered struct {
	// Revision identifies the revision.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	Revision string `json:"revision,omitempty"`

	// ClusterInputs is a hash of what rendering took from the cluster. The objects are rendered
	// again only when it or the revision changes.
	// +optional
	ClusterInputs string `json:"clusterInputs,omitempty"`

	Variant `json:",inline"`

	// Objects are applied in the workload's namespace.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:XPreserveUnknownFields
	Objects []runtime.RawExtension `json:"objects,omitempty"`

	// ScaleTarget is the object whose spec.replicas is the share. A ManifestWorkload that divides
	// nothing has none. For any other kind, absent means the one object that has replicas.
	// +optional
	ScaleTarget *ObjectReference `json:"scaleTarget,omitempty"`

	// Secrets names Secrets beside this Bundle that are copied to the workload's namespace first.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=128
	Secrets []string `json:"secrets,omitempty"`

	// SecretTargets says what entries of secrets become in the workload's namespace. A Secret that
	// isn't listed here keeps the name that it has beside the Bundle.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	SecretTargets map[string]SecretTarget `json:"secretTargets,omitempty"`

	// Observe says what the status reports on.
	// +optional
	Observe Observation `json:"observe,omitzero"`
}

// SecretTarget is the metadata of a Secret in a workload's namespace.
type SecretTarget struct {
	// Name is the Secret's at the hub.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Labels are the Secret's at the hub, except those of Flotilla and of deployment tools.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Keep is true if the Secret at the hub has the annotation helm.sh/resource-policy: keep.
	// +optional
	Keep bool `json:"keep,omitempty"`
}

// ObjectReference names an object on a spoke. If its kind has namespaces, it is in the workload's.
type ObjectReference struct {
	// APIVersion is its group and version.
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// Kind is its kind.
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// Name is its name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// String gives the reference as people read it: "Deployment web".
func (r ObjectReference) String() string { return r.Kind + " " + r.Name }

// Observation picks the pods and services of a Bundle's status.
type Observation struct {
	// Selector matches them in the workload's namespace. A ManifestWorkload has none: its pods are
	// those that the scaleTarget owns.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// Only is true if they are someone else's, and the Bundle has no objects: nothing is then created or deleted.
	// +optional
	Only bool `json:"only,omitempty"`

	// TemplateHash is the flotilla.dev/template-hash annotation of a current pod.
	// +optional
	TemplateHash string `json:"templateHash,omitempty"`

	// Delegate is set where a controller on the spoke makes the Deployment from our objects.
	// +optional
	Delegate *Delegate `json:"delegate,omitempty"`
}

// Delegate describes a Deployment that another controller makes.
type Delegate struct {
	// Deployment is its name. Agents of protocol 2 find it by its owner instead, and judge it by
	// that owner's spec. Both fields are empty in a Bundle that only they can run.
	Deployment string `json:"deployment"`

	// PodSpec holds fields that its pod spec has once that controller has caught up.
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec runtime.RawExtension `json:"podSpec"`
}

// BundleList is a list of Bundles.
//
// +kubebuilder:object:root=true
type BundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Bundle `json:"items"`
}
