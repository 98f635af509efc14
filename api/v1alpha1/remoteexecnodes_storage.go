package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocationType says what a node keeps in a directory.
//
// +kubebuilder:validation:Enum=ChunkCache;Slots;ImageCache;Logs;JobProxyLogs;InitJobLogs;ChunkStore;MasterChangelogs;MasterSnapshots
type LocationType string

// The locations that exec nodes use.
const (
	LocationChunkCache   LocationType = "ChunkCache"
	LocationSlots        LocationType = "Slots"
	LocationImageCache   LocationType = "ImageCache"
	LocationLogs         LocationType = "Logs"
	LocationJobProxyLogs LocationType = "JobProxyLogs"
)

// The locations of other YTsaurus servers. An exec node only creates their directories.
const (
	LocationInitJobLogs      LocationType = "InitJobLogs"
	LocationChunkStore       LocationType = "ChunkStore"
	LocationMasterChangelogs LocationType = "MasterChangelogs"
	LocationMasterSnapshots  LocationType = "MasterSnapshots"
)

// Location is a directory of an exec node. It is created before the node starts.
type Location struct {
	// LocationType is ChunkCache (jobs' inputs), Slots (their sandboxes), ImageCache, Logs or
	// JobProxyLogs. The other types only create the directory.
	// +required
	LocationType LocationType `json:"locationType"`

	// Path is absolute, with no slash at its end.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^(/[^/]+)+$`
	Path string `json:"path"`

	// Medium is the YTsaurus medium of a ChunkCache or Slots location.
	// +optional
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=256
	Medium string `json:"medium,omitempty"`

	// Quota is the space that the node may use. Without it, that is the storage that the volume's
	// claim template requests, or the sizeLimit of an emptyDir.
	// +optional
	Quota *resource.Quantity `json:"quota,omitempty"`

	// LowWatermark is the least disk space that a ChunkCache or Slots location needs.
	// +optional
	LowWatermark *resource.Quantity `json:"lowWatermark,omitempty"`

	// MaxTrashMilliseconds has no effect on exec nodes.
	// +optional
	// +kubebuilder:validation:Minimum=60000
	MaxTrashMilliseconds *int64 `json:"maxTrashMilliseconds,omitempty"`
}

// ExecNodeVolume is a pod's volume, with at most one source. Without any it is an emptyDir.
type ExecNodeVolume struct {
	// Name is what volumeMounts refer to.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// HostPath is a path on the machine.
	// +optional
	HostPath *corev1.HostPathVolumeSource `json:"hostPath,omitempty"`
	// EmptyDir is a directory that lasts as long as the pod.
	// +optional
	EmptyDir *corev1.EmptyDirVolumeSource `json:"emptyDir,omitempty"`
	// Secret shows a Secret as files.
	// +optional
	Secret *corev1.SecretVolumeSource `json:"secret,omitempty"`
	// ConfigMap shows a ConfigMap as files.
	// +optional
	ConfigMap *corev1.ConfigMapVolumeSource `json:"configMap,omitempty"`
	// PersistentVolumeClaim is a claim that exists on the spoke.
	// +optional
	PersistentVolumeClaim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim,omitempty"`
	// Ephemeral is a claim that lasts as long as the pod.
	// +optional
	Ephemeral *EphemeralClaim `json:"ephemeral,omitempty"`
	// CSI is a volume that a CSI driver makes for the pod.
	// +optional
	CSI *corev1.CSIVolumeSource `json:"csi,omitempty"`
	// NFS is an NFS export.
	// +optional
	NFS *corev1.NFSVolumeSource `json:"nfs,omitempty"`
	// ISCSI is an iSCSI disk.
	// +optional
	ISCSI *corev1.ISCSIVolumeSource `json:"iscsi,omitempty"`
	// FC is a Fibre Channel disk.
	// +optional
	FC *corev1.FCVolumeSource `json:"fc,omitempty"`
	// DownwardAPI shows fields of the pod as files.
	// +optional
	DownwardAPI *corev1.DownwardAPIVolumeSource `json:"downwardAPI,omitempty"`
	// Image shows the files of a container image.
	// +optional
	Image *corev1.ImageVolumeSource `json:"image,omitempty"`
}

// EphemeralClaim is a claim that is made and deleted with its pod.
type EphemeralClaim struct {
	// VolumeClaimTemplate describes the claim. The pod and the volume give it its name.
	// +required
	VolumeClaimTemplate EphemeralClaimTemplate `json:"volumeClaimTemplate"`
}

// EphemeralClaimTemplate describes an EphemeralClaim.
type EphemeralClaimTemplate struct {
	// Metadata is copied to the claim.
	// +optional
	Metadata ClaimLabels `json:"metadata,omitzero"`

	// Spec is the claim's.
	// +required
	Spec corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// ClaimTemplate describes a claim that each pod gets, and that outlasts it.
type ClaimTemplate struct {
	metav1.TypeMeta `json:",inline"`

	// Metadata names the volume, and is copied to the claims.
	// +required
	Metadata ClaimMetadata `json:"metadata"`

	// Spec is the claims'.
	// +required
	Spec corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// ClaimMetadata is the metadata of a ClaimTemplate.
type ClaimMetadata struct {
	// Name is what volumeMounts refer to.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	ClaimLabels `json:",inline"`
}

// ClaimLabels are the labels and annotations of a claim.
type ClaimLabels struct {
	// Labels are the claim's.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are the claim's.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	Annotations map[string]string `json:"annotations,omitempty"`
}
