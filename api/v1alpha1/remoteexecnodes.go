package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&RemoteExecNodes{}, &RemoteExecNodesList{}) }

// RemoteExecNodes runs YTsaurus exec nodes across the fleet. They join the cluster that a
// RemoteYtsaurus describes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=remoteexecnodes,singular=remoteexecnodes,categories=flotilla
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.instanceCount,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.desiredReplicas`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Up-to-date",type=integer,JSONPath=`.status.updatedReplicas`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type RemoteExecNodes struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec RemoteExecNodesSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status RemoteExecNodesStatus `json:"status,omitzero"`
}

// Count is instanceCount, or 0 while maintenance shuts the nodes down.
func (r *RemoteExecNodes) Count() int32 {
	if m := r.Spec.ClusterMaintenance; m != nil && m.Shutdown != "" && m.Shutdown != ShutdownTablets {
		return 0
	}
	return r.Spec.InstanceCount
}

// FleetSpec implements Workload.
func (r *RemoteExecNodes) FleetSpec() *FleetSpec { return &r.Spec.FleetSpec }

// FleetStatus implements Workload.
func (r *RemoteExecNodes) FleetStatus() *FleetStatus { return &r.Status.FleetStatus }

// RemoteExecNodesSpec says what nodes to run, how many, and where.
//
// +kubebuilder:validation:XValidation:rule="(has(self.coreImage) && size(self.coreImage) > 0) || (has(self.image) && size(self.image) > 0)",fieldPath=".coreImage",reason=FieldValueRequired,message="set coreImage or image"
type RemoteExecNodesSpec struct {
	RemoteExecNodesFields `json:",inline"`

	// InstanceCount is how many nodes to run in the fleet. It is served by /scale.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	InstanceCount int32 `json:"instanceCount"`

	// MinReadyInstanceCount is how many nodes of the fleet must be ready and current for
	// status.releaseStatus to be Running. Without it, or if it exceeds their number, all must be.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinReadyInstanceCount *int32 `json:"minReadyInstanceCount,omitempty"`

	// ClusterMaintenance stops the nodes without a change to instanceCount.
	// +optional
	ClusterMaintenance *ClusterMaintenance `json:"clusterMaintenance,omitempty"`

	FleetSpec `json:",inline"`
}

// ClusterMaintenance describes work on the YTsaurus cluster.
type ClusterMaintenance struct {
	// Shutdown says what is stopped. Every value but Tablets stops exec nodes.
	// +optional
	Shutdown Shutdown `json:"shutdown,omitempty"`

	// Downtime has no effect on exec nodes.
	// +optional
	// +kubebuilder:validation:Enum=Minor;Major;Unsafe
	Downtime string `json:"downtime,omitempty"`

	// AssignMasterCellsRoles has no effect on exec nodes.
	// +optional
	AssignMasterCellsRoles bool `json:"assignMasterCellsRoles,omitempty"`
}

// Shutdown is the part of a YTsaurus cluster that maintenance stops.
//
// +kubebuilder:validation:Enum=Compute;Everything;ExceptMasters;Tablets
type Shutdown string

// The values of Shutdown.
const (
	ShutdownCompute       Shutdown = "Compute"
	ShutdownEverything    Shutdown = "Everything"
	ShutdownExceptMasters Shutdown = "ExceptMasters"
	ShutdownTablets       Shutdown = "Tablets"
)

// RemoteExecNodesStatus is the state of the nodes across the fleet.
type RemoteExecNodesStatus struct {
	FleetStatus `json:",inline"`

	// ReleaseStatus is Running when minReadyInstanceCount nodes are ready and current and no more
	// run than are wanted, and otherwise Pending. It doesn't show that the masters have accepted them.
	// +optional
	ReleaseStatus ReleaseStatus `json:"releaseStatus,omitempty"`
}

// ReleaseStatus sums up exec nodes as the YTsaurus operator does.
//
// +kubebuilder:validation:Enum=Pending;Running
type ReleaseStatus string

// The values of ReleaseStatus.
const (
	ReleasePending ReleaseStatus = "Pending"
	ReleaseRunning ReleaseStatus = "Running"
)

// RemoteExecNodesList is a list of RemoteExecNodes objects.
//
// +kubebuilder:object:root=true
type RemoteExecNodesList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RemoteExecNodes `json:"items"`
}
