package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&RemoteYtsaurus{}, &RemoteYtsaurusList{}) }

// RemoteYtsaurus describes how to reach the masters of a YTsaurus cluster. A
// change to it rolls out to every RemoteExecNodes that refers to it. Its
// deletion waits until no RemoteExecNodes refers to it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=remoteytsaurus,singular=remoteytsaurus,categories=flotilla,shortName=flry
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:printcolumn:name="In use",type=boolean,JSONPath=`.status.inUse`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Used by",type=string,JSONPath=`.status.usedBy`,priority=1
type RemoteYtsaurus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec lists the masters of the YTsaurus cluster. Use primaryMaster and
	// masterCaches, or the older top-level fields such as cellTag and
	// hostAddresses.
	// +required
	Spec RemoteYtsaurusSpec `json:"spec"`
	// Status lists the RemoteExecNodes that use this object.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status RemoteYtsaurusStatus `json:"status,omitzero"`
}

// RemoteYtsaurusSpec lists the masters of a YTsaurus cluster. It accepts both
// the nested fields, such as primaryMaster.hostAddresses, and the older
// top-level fields, such as hostAddresses. If both are set, the nested field's
// hosts are used.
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

	// SecondaryMasters are the secondary master cells. List every secondary cell
	// of the YTsaurus cluster.
	// +optional
	// +listType=map
	// +listMapKey=cellTag
	// +kubebuilder:validation:MaxItems=48
	SecondaryMasters []MasterCell `json:"secondaryMasters,omitempty"`

	// MasterCaches are the master caches, which nodes read from instead of the
	// masters where possible.
	// +optional
	MasterCaches *MasterCaches `json:"masterCaches,omitempty"`

	// HTTPProxy gives each exec node's pod a sidecar that calls the cluster's HTTP
	// proxy. A pod is then ready only once its node has registered, and the node is
	// drained before it stops. Without it, neither happens.
	// +optional
	HTTPProxy *YtsaurusHTTPProxy `json:"httpProxy,omitempty"`

	// CellTag is the older form of primaryMaster.cellTag. If both are set, they
	// must be equal.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=61440
	CellTag int32 `json:"cellTag,omitempty"`

	// CellID is the older form of primaryMaster.cellID. If both are set, they must
	// be equal.
	// +optional
	CellID CellID `json:"cellID,omitempty"`

	// HostAddresses is the older form of primaryMaster.hostAddresses. It is
	// ignored if primaryMaster is set.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	HostAddresses []YtsaurusHost `json:"hostAddresses,omitempty"`

	// HostAddressesMasterCaches is the older form of masterCaches.hostAddresses.
	// It is ignored if masterCaches is set.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	HostAddressesMasterCaches []YtsaurusHost `json:"hostAddressesMasterCaches,omitempty"`

	// CellTagMasterCaches has no effect.
	// +optional
	CellTagMasterCaches int32 `json:"cellTagMasterCaches,omitempty"`
}

// YtsaurusHTTPProxy says how the sidecars of exec nodes reach the HTTP proxy of
// a YTsaurus cluster.
type YtsaurusHTTPProxy struct {
	// URL is the proxy's address as pods on the spokes reach it, such as
	// https://yt.example.com. It has no user, query or fragment.
	// +required
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^https?://([A-Za-z0-9][-A-Za-z0-9_.]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9_.~/]*)?$`
	URL string `json:"url"`

	// TokenSecretName names a Secret whose key "token" is a YTsaurus token. The
	// token's user must be allowed to write and remove cluster nodes. The Secret
	// must be on each spoke, or be propagated from the hub.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	TokenSecretName string `json:"tokenSecretName"`

	// CAConfigMapName names a ConfigMap whose key "ca.crt" verifies the proxy's
	// certificate. The ConfigMap must be on each spoke, or be propagated from the
	// hub. Defaults to the public certificate authorities.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	CAConfigMapName string `json:"caConfigMapName,omitempty"`

	// SidecarImage is an image of Flotilla to run the sidecar from. Defaults to
	// the hub's own image, which a pod takes only when it changes for another
	// cause.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^\S+$`
	SidecarImage string `json:"sidecarImage,omitempty"`

	// NodeHeartbeatSeconds is the time between an exec node's heartbeats to the
	// masters. It doesn't configure the nodes: a drain takes at least two such
	// periods. Defaults to 30, as in YTsaurus.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=600
	NodeHeartbeatSeconds int32 `json:"nodeHeartbeatSeconds,omitempty"`
}

// YtsaurusHost is a host name, an IPv4 address or an IPv6 address in brackets,
// without a port.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9][-A-Za-z0-9_.]*|\[[0-9A-Fa-f:.]+\])$`
type YtsaurusHost string

// CellID identifies a master cell: four groups of hex digits, joined by
// dashes.
//
// +kubebuilder:validation:MaxLength=35
// +kubebuilder:validation:Pattern=`^[0-9a-f]{1,8}(-[0-9a-f]{1,8}){3}$`
type CellID string

// MasterCell is one cell of YTsaurus masters.
type MasterCell struct {
	// CellTag is the number that identifies the cell within the YTsaurus cluster.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=61440
	CellTag int32 `json:"cellTag"`

	// CellID is the ID of the cell. Defaults to the ID that the YTsaurus operator
	// derives from cellTag.
	// +optional
	CellID CellID `json:"cellID,omitempty"`

	// HostAddresses are the host names that the masters advertise, without a port.
	// Nodes connect to port 9010.
	// +required
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	HostAddresses []YtsaurusHost `json:"hostAddresses"`
}

// MasterCaches lists the master caches of a YTsaurus cluster.
type MasterCaches struct {
	// HostAddresses are the host names of the master caches, without a port. Nodes
	// connect to port 9018. If the list is empty, nodes read from the masters.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	HostAddresses []YtsaurusHost `json:"hostAddresses,omitempty"`
}

// MaxUsedBy is the maximum length of a RemoteYtsaurus's status.usedBy.
const MaxUsedBy = 100

// RemoteYtsaurusStatus lists the users of a RemoteYtsaurus. The hub never
// contacts YTsaurus itself.
type RemoteYtsaurusStatus struct {
	// ObservedGeneration is the generation that this status describes. It is -1
	// until the hub first processes the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// InUse is true while any RemoteExecNodes refers to this object.
	// +optional
	InUse bool `json:"inUse"`

	// UsedBy lists the names of up to 100 RemoteExecNodes that refer to this
	// object.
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
