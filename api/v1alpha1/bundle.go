package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func init() { register(&Bundle{}, &BundleList{}) }

// Bundle tells one cluster what to run for one workload. It contains the
// rendered objects and the cluster's share, which is the number of replicas
// assigned to that cluster. The hub writes the spec, and the cluster's agent
// writes the status.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla,shortName=flb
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

	// Spec is what the cluster should run. It is written by the hub.
	// +required
	// +structType=atomic
	Spec BundleSpec `json:"spec"`
	// Status is what the agent observes on the cluster. It is written by the
	// agent.
	// +optional
	// +structType=atomic
	Status BundleStatus `json:"status,omitzero"`
}

// WorkloadReference identifies a workload, or a ResourceBundleState, at the
// hub.
type WorkloadReference struct {
	// Kind is the kind of the workload, in API group flotilla.dev. For example,
	// Runner.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]+$`
	Kind string `json:"kind"`

	// Namespace is the namespace of the workload. It is the same at the hub and on
	// the spokes.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[-a-z0-9]+$`
	Namespace string `json:"namespace"`

	// Name is the name of the workload.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[-a-z0-9.]+$`
	Name string `json:"name"`
}

// String formats the reference for messages, as in "Runner team/ci".
func (r WorkloadReference) String() string {
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Protocol is the version of the Bundle protocol that this release's agent supports. It increases with
// each addition to BundleSpec that an older agent must not ignore.
const Protocol = 2

// BundleSpec is the desired state of one workload on one cluster.
type BundleSpec struct {
	// MinProtocol is the lowest version of the Bundle protocol that an agent must
	// support to apply this spec. An agent with a lower version applies none of
	// the spec, and reports the problem AgentTooOld. Defaults to 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MinProtocol int32 `json:"minProtocol,omitempty"`

	// Workload identifies the workload that this Bundle belongs to.
	Workload WorkloadReference `json:"workload"`

	// Replicas is the cluster's share: the number of replicas that it should run.
	// The agent writes this number to spec.replicas of the scaleTarget.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas int32 `json:"replicas"`

	// Rendered contains the objects to apply, and says which pods to report on.
	Rendered `json:",inline"`

	// Adopt allows the agent to take over existing objects that have the same
	// names and do not belong to another Bundle.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// Privileged is true for a ManifestWorkload whose namespace matches the
	// RemoteCluster's spec.privilegedNamespaces. The agent then does not require
	// the spoke's namespace to enforce Pod Security.
	// +optional
	Privileged bool `json:"privileged,omitempty"`

	// Autoscaled repeats the RemoteCluster's spec.autoscaled. The agent then never
	// stops an old pod to make room on a node for a new pod. The hub sets it only
	// for pods that Flotilla renders, and only if the agent supports
	// protocol 2.
	// +optional
	Autoscaled bool `json:"autoscaled,omitempty"`

	// ReportUsage asks the agent to include this Bundle's pods in the cluster's
	// UsageReport. The hub sets it while a FleetAutoscaler targets the workload,
	// and only if the cluster has the feature Usage. It is no part of a revision,
	// changes no object on the cluster, and does not raise minProtocol.
	// +optional
	ReportUsage *UsageRequest `json:"reportUsage,omitempty"`

	// Replaced is true if these replicas were replaced on other clusters while
	// this cluster was silent (not sending heartbeats). The agent only has to
	// acknowledge the new generation. That gives the hub an up-to-date status
	// before it stops the replacements.
	// +optional
	Replaced bool `json:"replaced,omitempty"`

	// Remove tells the agent to delete the objects that it created for this
	// Bundle. It is the only way to request that: deleting the Bundle leaves the
	// objects running.
	// +optional
	Remove bool `json:"remove,omitempty"`

	// RemoveLast delays the removal until the other workloads in the namespace
	// have no pods on the cluster. The hub sets it during a drain, for a
	// ManifestWorkload without spec.divide, because those pods may need that
	// workload's service accounts and policies.
	// +optional
	RemoveLast bool `json:"removeLast,omitempty"`

	// IssuedAt is the time when the hub last changed this spec, by the hub's
	// clock. It distinguishes a new removal from an old one that came back when
	// the hub was restored from a backup.
	// +optional
	IssuedAt metav1.MicroTime `json:"issuedAt,omitzero"`

	// Supersedes allows this spec to replace the one that status.held describes.
	// The hub copies status.held.token here after it has taken that status into
	// account.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Supersedes string `json:"supersedes,omitempty"`

	// Predecessors lets the agent detect that the hub was restored from a backup:
	// the generation in the agent's AppliedBundle is then listed here with a
	// different issuedAt. The list has this Bundle's earlier generations, starting
	// at the last one that the agent acknowledged. Only the latest 32 are kept.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Predecessors []PastOrder `json:"predecessors,omitempty"`
}

// MaxPredecessors is the maximum length of a Bundle's spec.predecessors.
const MaxPredecessors = 32

// PastOrder identifies an earlier generation of a Bundle.
type PastOrder struct {
	// Generation is the Bundle's metadata.generation at that time.
	Generation int64 `json:"generation"`

	// IssuedAt is the spec.issuedAt of that generation.
	// +optional
	IssuedAt metav1.MicroTime `json:"issuedAt,omitzero"`
}

// Rendered is one revision of a workload, rendered for one cluster. It does
// not depend on the number of replicas.
type Rendered struct {
	// Revision is the ID of the workload revision that the objects were rendered
	// from.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	Revision string `json:"revision,omitempty"`

	// ClusterInputs is a hash of the cluster's properties that affect rendering,
	// such as which overrides match the cluster. The hub renders the objects again
	// only when this hash or the revision changes.
	// +optional
	ClusterInputs string `json:"clusterInputs,omitempty"`

	Variant `json:",inline"`

	// Objects are the Kubernetes objects that the agent applies in the workload's
	// namespace.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:XPreserveUnknownFields
	Objects []runtime.RawExtension `json:"objects,omitempty"`

	// ScaleTarget identifies the object whose spec.replicas the agent sets to the
	// cluster's share. It is unset for a ManifestWorkload without spec.divide. For
	// other kinds, it defaults to the only object that has replicas.
	// +optional
	ScaleTarget *ObjectReference `json:"scaleTarget,omitempty"`

	// Secrets lists the names of Secrets in this Bundle's namespace. The agent
	// copies them to the workload's namespace on the spoke before it applies the
	// objects.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=128
	Secrets []string `json:"secrets,omitempty"`

	// SecretTargets gives the name and labels that each Secret gets on the spoke,
	// keyed by its entry in secrets. A Secret that is not listed here keeps the
	// name that it has in secrets.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	SecretTargets map[string]SecretTarget `json:"secretTargets,omitempty"`

	// UpdateStrategy repeats the workload's field of that name, which the scale
	// target already follows. The agent then keeps to its maxUnavailable on a full
	// cluster too, and waits for its minReadySeconds before it reports ready. It is
	// absent if the agent has neither to do.
	// +optional
	UpdateStrategy *UpdateStrategy `json:"updateStrategy,omitempty"`

	// Observe selects the pods and Services that the status reports on.
	// +optional
	Observe Observation `json:"observe,omitzero"`
}

// SecretTarget is the metadata that a propagated Secret gets on the spoke.
type SecretTarget struct {
	// Name is the name of the original Secret at the hub.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Labels are the labels of the original Secret, except those of Flotilla and
	// of deployment tools.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Keep is true if the original Secret has the annotation
	// "helm.sh/resource-policy: keep".
	// +optional
	Keep bool `json:"keep,omitempty"`
}

// ObjectReference identifies an object on a spoke. A namespaced object is in
// the workload's namespace.
type ObjectReference struct {
	// APIVersion is the API group and version of the object, such as apps/v1.
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// Kind is the kind of the object.
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// Name is the name of the object.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// String formats the reference for messages, as in "Deployment web".
func (r ObjectReference) String() string { return r.Kind + " " + r.Name }

// Observation selects the pods and Services that a Bundle's status reports on.
type Observation struct {
	// Selector is a label query over pods and Services in the workload's
	// namespace. It is unset for a ManifestWorkload, whose pods are those that the
	// scaleTarget owns.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// Only is true if the agent only observes, as it does for a
	// ResourceBundleState. The Bundle then has no objects, and the agent creates
	// and deletes nothing.
	// +optional
	Only bool `json:"only,omitempty"`

	// TemplateHash is the value of the annotation flotilla.dev/template-hash on an
	// up-to-date pod.
	// +optional
	TemplateHash string `json:"templateHash,omitempty"`

	// Delegate is set when another controller on the spoke creates the Deployment
	// from the Bundle's objects, as Agent Substrate does for an ate.dev
	// WorkerPool.
	// +optional
	Delegate *Delegate `json:"delegate,omitempty"`
}

// Delegate describes a Deployment that another controller on the spoke
// creates.
type Delegate struct {
	// Deployment is the name of the Deployment. Only agents of protocol 1 use this
	// field and podSpec. Agents of protocol 2 find the Deployment by its owner,
	// and compare it with the owner's spec. Both fields are empty in a Bundle that
	// requires protocol 2.
	Deployment string `json:"deployment"`

	// PodSpec contains the fields that the Deployment's pod spec has once the
	// other controller has updated it.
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
