package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&RemoteExecNodes{}, &RemoteExecNodesList{}) }

// RemoteExecNodes runs YTsaurus exec nodes across Kubernetes clusters. The
// nodes join the YTsaurus cluster that a RemoteYtsaurus describes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=remoteexecnodes,singular=remoteexecnodes,categories=flotilla,shortName=flren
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

	// Spec defines the exec nodes to run, their number and the clusters to run
	// them on.
	// +required
	Spec RemoteExecNodesSpec `json:"spec"`
	// Status is the observed state of the workload across all clusters. Pods on
	// silent clusters, which have stopped sending heartbeats, are not counted.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status RemoteExecNodesStatus `json:"status,omitzero"`
}

// Count returns instanceCount, or 0 while clusterMaintenance shuts the nodes down.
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

// RemoteExecNodesSpec is the desired state of a RemoteExecNodes.
//
// +kubebuilder:validation:XValidation:rule="(has(self.coreImage) && size(self.coreImage) > 0) || (has(self.image) && size(self.image) > 0)",fieldPath=".coreImage",reason=FieldValueRequired,message="set coreImage or image"
type RemoteExecNodesSpec struct {
	RemoteExecNodesFields `json:",inline"`

	// InstanceCount is the total number of exec nodes across all clusters. With
	// placement strategy Duplicated, it is the number on each cluster. The scale
	// subresource reads and writes this field. Defaults to 0.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	InstanceCount int32 `json:"instanceCount"`

	// MinReadyInstanceCount is how many exec nodes, across all clusters, must be
	// ready and up to date for status.releaseStatus to be Running. If it is unset
	// or greater than the number of nodes, all nodes must be.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinReadyInstanceCount *int32 `json:"minReadyInstanceCount,omitempty"`

	// ClusterMaintenance stops the exec nodes for maintenance, without changing
	// instanceCount.
	// +optional
	ClusterMaintenance *ClusterMaintenance `json:"clusterMaintenance,omitempty"`

	FleetSpec `json:",inline"`
}

// ClusterMaintenance describes maintenance of the YTsaurus cluster.
type ClusterMaintenance struct {
	// Shutdown is the part of the YTsaurus cluster to stop. Every value except
	// Tablets stops the exec nodes.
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

// RemoteExecNodesStatus is the observed state of the exec nodes across all
// clusters.
type RemoteExecNodesStatus struct {
	FleetStatus `json:",inline"`

	// ReleaseStatus is Running when at least minReadyInstanceCount exec nodes are
	// ready and up to date, and no more nodes run than are desired. Otherwise it
	// is Pending. Running means that the nodes have registered with the masters
	// only if the RemoteYtsaurus has an httpProxy.
	// +optional
	ReleaseStatus ReleaseStatus `json:"releaseStatus,omitempty"`
}

// ReleaseStatus summarizes the state of exec nodes, with the values that the
// YTsaurus operator uses.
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
