package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&RemoteYtsaurus{}, &RemoteYtsaurusList{}) }

// RemoteYtsaurus says how to reach a YTsaurus cluster. An edit reaches every RemoteExecNodes that
// names it, and it can't be deleted while one does.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=remoteytsaurus,singular=remoteytsaurus,categories=flotilla
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:printcolumn:name="In use",type=boolean,JSONPath=`.status.inUse`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Used by",type=string,JSONPath=`.status.usedBy`,priority=1
type RemoteYtsaurus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec RemoteYtsaurusSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status RemoteYtsaurusStatus `json:"status,omitzero"`
}

// RemoteYtsaurusSpec lists a cluster's masters, in blocks or in the older flat form. A block
// replaces the hosts of its flat counterpart.
//
// +kubebuilder:validation:XValidation:rule="has(self.primaryMaster) || has(self.cellTag)",fieldPath=".primaryMaster",reason=FieldValueRequired,message="set primaryMaster, or cellTag and hostAddresses"
// +kubebuilder:validation:XValidation:rule="has(self.primaryMaster) || !has(self.cellTag) || (has(self.hostAddresses) && size(self.hostAddresses) > 0)",fieldPath=".hostAddresses",reason=FieldValueRequired,message="list at least one master"
// +kubebuilder:validation:XValidation:rule="!has(self.primaryMaster) || !has(self.cellTag) || self.cellTag == self.primaryMaster.cellTag",fieldPath=".cellTag",message="must equal primaryMaster.cellTag"
// +kubebuilder:validation:XValidation:rule="!has(self.primaryMaster) || !has(self.primaryMaster.cellID) || !has(self.cellID) || self.cellID == self.primaryMaster.cellID",fieldPath=".cellID",message="must equal primaryMaster.cellID"
// +kubebuilder:validation:XValidation:rule="!has(self.secondaryMasters) || self.secondaryMasters.all(m, m.cellTag != (has(self.primaryMaster) ? self.primaryMaster.cellTag : has(self.cellTag) ? self.cellTag : 0))",fieldPath=".secondaryMasters",message="no secondary cell may have the primary cell's tag"
type RemoteYtsaurusSpec struct {
	// PrimaryMaster is the primary master cell.
	// +optional
	PrimaryMaster *MasterCell `json:"primaryMaster,omitempty"`

	// SecondaryMasters are the other master cells. List all that the cluster has.
	// +optional
	// +listType=map
	// +listMapKey=cellTag
	// +kubebuilder:validation:MaxItems=48
	SecondaryMasters []MasterCell `json:"secondaryMasters,omitempty"`

	// MasterCaches are read in place of the masters where possible.
	// +optional
	MasterCaches *MasterCaches `json:"masterCaches,omitempty"`

	// CellTag is the flat form of primaryMaster.cellTag.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=61440
	CellTag int32 `json:"cellTag,omitempty"`

	// CellID is the flat form of primaryMaster.cellID.
	// +optional
	CellID CellID `json:"cellID,omitempty"`

	// HostAddresses is the flat form of primaryMaster.hostAddresses.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	HostAddresses []YtsaurusHost `json:"hostAddresses,omitempty"`

	// HostAddressesMasterCaches is the flat form of masterCaches.hostAddresses.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	HostAddressesMasterCaches []YtsaurusHost `json:"hostAddressesMasterCaches,omitempty"`

	// CellTagMasterCaches has no effect.
	// +optional
	CellTagMasterCaches int32 `json:"cellTagMasterCaches,omitempty"`
}

// YtsaurusHost is a host name, an IPv4 address or an IPv6 address in brackets, without a port.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9][-A-Za-z0-9_.]*|\[[0-9A-Fa-f:.]+\])$`
type YtsaurusHost string

// CellID identifies a master cell: four groups of hex digits, joined by dashes.
//
// +kubebuilder:validation:MaxLength=35
// +kubebuilder:validation:Pattern=`^[0-9a-f]{1,8}(-[0-9a-f]{1,8}){3}$`
type CellID string

// MasterCell is one group of masters.
type MasterCell struct {
	// CellTag is the cell's number.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=61440
	CellTag int32 `json:"cellTag"`

	// CellID is the cell's id. Without it, the id is the one that the YTsaurus operator derives from the tag.
	// +optional
	CellID CellID `json:"cellID,omitempty"`

	// HostAddresses are the names that the masters give themselves, without the port, which is 9010.
	// +required
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	HostAddresses []YtsaurusHost `json:"hostAddresses"`
}

// MasterCaches lists a cluster's master caches.
type MasterCaches struct {
	// HostAddresses are their names, without the port, which is 9018. Without any, nodes read the masters.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	HostAddresses []YtsaurusHost `json:"hostAddresses,omitempty"`
}

// MaxUsedBy is the most RemoteExecNodes that the status of a RemoteYtsaurus lists.
const MaxUsedBy = 100

// RemoteYtsaurusStatus says what depends on a RemoteYtsaurus. The hub never contacts YTsaurus itself.
type RemoteYtsaurusStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1 until the hub has seen one.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// InUse is true while a RemoteExecNodes names this object.
	// +optional
	InUse bool `json:"inUse"`

	// UsedBy names at most 100 of those RemoteExecNodes.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=63
	UsedBy []string `json:"usedBy,omitempty"`

	// Conditions describe this object, not the health of the YTsaurus cluster.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RemoteYtsaurusList is a list of RemoteYtsaurus objects.
//
// +kubebuilder:object:root=true
type RemoteYtsaurusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RemoteYtsaurus `json:"items"`
}
