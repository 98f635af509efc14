package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocationType is what an exec node stores in a directory.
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

// Location is a directory that an exec node uses. It is created before the
// node starts.
type Location struct {
	// LocationType is what the directory stores: ChunkCache (input files of jobs),
	// Slots (sandboxes of jobs), ImageCache, Logs or JobProxyLogs. For any other
	// type, the directory is created but not used.
	// +required
	LocationType LocationType `json:"locationType"`

	// Path is the absolute path of the directory, without a trailing slash.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^(/[^/]+)+$`
	Path string `json:"path"`

	// Medium is the YTsaurus storage medium of a ChunkCache or Slots location.
	// Defaults to "default".
	// +optional
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=256
	Medium string `json:"medium,omitempty"`

	// Quota is the disk space that the node may use in this location. Defaults to
	// the storage request of the volume's claim template, or the sizeLimit of an
	// emptyDir volume.
	// +optional
	Quota *resource.Quantity `json:"quota,omitempty"`

	// LowWatermark is the minimum disk space that a ChunkCache or Slots location
	// needs.
	// +optional
	LowWatermark *resource.Quantity `json:"lowWatermark,omitempty"`

	// MaxTrashMilliseconds has no effect on exec nodes.
	// +optional
	// +kubebuilder:validation:Minimum=60000
	MaxTrashMilliseconds *int64 `json:"maxTrashMilliseconds,omitempty"`
}

// ExecNodeVolume is a volume of an exec node's pod. Set at most one source. A
// volume with no source is an emptyDir.
type ExecNodeVolume struct {
	// Name is the name of the volume, which volumeMounts refer to.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// HostPath is a file or directory on the host.
	// +optional
	HostPath *corev1.HostPathVolumeSource `json:"hostPath,omitempty"`
	// EmptyDir is a directory that lasts as long as the pod.
	// +optional
	EmptyDir *corev1.EmptyDirVolumeSource `json:"emptyDir,omitempty"`
	// Secret is a Secret whose keys are mounted as files.
	// +optional
	Secret *corev1.SecretVolumeSource `json:"secret,omitempty"`
	// ConfigMap is a ConfigMap whose keys are mounted as files.
	// +optional
	ConfigMap *corev1.ConfigMapVolumeSource `json:"configMap,omitempty"`
	// PersistentVolumeClaim refers to an existing claim on each cluster.
	// +optional
	PersistentVolumeClaim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim,omitempty"`
	// Ephemeral is a PersistentVolumeClaim that is created and deleted with the
	// pod.
	// +optional
	Ephemeral *EphemeralClaim `json:"ephemeral,omitempty"`
	// CSI is an ephemeral volume that a CSI driver provides.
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
	// DownwardAPI exposes fields of the pod as files.
	// +optional
	DownwardAPI *corev1.DownwardAPIVolumeSource `json:"downwardAPI,omitempty"`
	// Image mounts the contents of a container image.
	// +optional
	Image *corev1.ImageVolumeSource `json:"image,omitempty"`
}

// EphemeralClaim is a PersistentVolumeClaim that is created and deleted with
// its pod.
type EphemeralClaim struct {
	// VolumeClaimTemplate is the template for the claim. The claim is named after
	// the pod and the volume.
	// +required
	VolumeClaimTemplate EphemeralClaimTemplate `json:"volumeClaimTemplate"`
}

// EphemeralClaimTemplate is the template for an EphemeralClaim.
type EphemeralClaimTemplate struct {
	// Metadata contains labels and annotations to copy to the claim.
	// +optional
	Metadata ClaimLabels `json:"metadata,omitzero"`

	// Spec is the spec of the PersistentVolumeClaim.
	// +required
	Spec corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// ClaimTemplate is the template for a PersistentVolumeClaim that each pod
// gets. The claim remains after the pod is deleted.
type ClaimTemplate struct {
	metav1.TypeMeta `json:",inline"`

	// Metadata contains the name of the volume, and labels and annotations to copy
	// to each claim.
	// +required
	Metadata ClaimMetadata `json:"metadata"`

	// Spec is the spec of each PersistentVolumeClaim.
	// +required
	Spec corev1.PersistentVolumeClaimSpec `json:"spec"`
}

// ClaimMetadata is the metadata of a ClaimTemplate.
type ClaimMetadata struct {
	// Name is the name of the volume, which volumeMounts refer to.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	ClaimLabels `json:",inline"`
}

// ClaimLabels are the labels and annotations of a claim.
type ClaimLabels struct {
	// Labels are added to the claim.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are added to the claim.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	Annotations map[string]string `json:"annotations,omitempty"`
}
