package v1alpha1

// JobEnvironment says how an exec node runs jobs.
type JobEnvironment struct {
	// UserSlots is how many jobs a node runs at once. Without it, that is five for each CPU of the jobs.
	// +optional
	// +kubebuilder:validation:Minimum=0
	UserSlots *int32 `json:"userSlots,omitempty"`

	// CRI, even if empty, runs each job in a container of its own.
	// +optional
	CRI *CRIEnvironment `json:"cri,omitempty"`

	// Isolated, unless false, runs the CRI service in a privileged container named jobs. Otherwise
	// spec.entrypointWrapper must start it in the server's.
	// +optional
	Isolated *bool `json:"isolated,omitempty"`

	// UseArtifactBinds, unless false, gives CRI jobs their files as mounts rather than links.
	// +optional
	UseArtifactBinds *bool `json:"useArtifactBinds,omitempty"`

	// DoNotSetUserID, unless false, keeps CRI jobs from running as their slot's user.
	// +optional
	DoNotSetUserID *bool `json:"doNotSetUserId,omitempty"`

	// Runtime gives CRI jobs a GPU runtime. Ask for the GPUs themselves in spec.jobResources.
	// +optional
	Runtime *JobRuntime `json:"runtime,omitempty"`
}

// JobRuntime chooses a container runtime for GPUs.
//
// +kubebuilder:validation:XValidation:rule="!has(self.nvidia) || !has(self.metax)",message="set only one of nvidia and metax"
type JobRuntime struct {
	// Nvidia, an empty object, chooses NVIDIA's.
	// +optional
	Nvidia *GPURuntime `json:"nvidia,omitempty"`
	// Metax, an empty object, chooses MetaX's.
	// +optional
	Metax *GPURuntime `json:"metax,omitempty"`
}

// GPURuntime has no settings.
type GPURuntime struct{}

// CRIService is the program that runs jobs' containers.
//
// +kubebuilder:validation:Enum=containerd;crio;none
type CRIService string

// The values of CRIService.
const (
	CRIContainerd CRIService = "containerd"
	CRICrio       CRIService = "crio"
	CRINone       CRIService = "none"
)

// CRIEnvironment runs each job in a container of its own.
type CRIEnvironment struct {
	// CRIService is containerd when absent. With none, something else must serve cri.sock in the
	// ImageCache location.
	// +optional
	CRIService CRIService `json:"criService,omitempty"`

	// MonitoringPort serves the service's metrics. Without it, that is 10026; 0 turns them off.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	MonitoringPort *int32 `json:"monitoringPort,omitempty"`

	// EntrypointWrapper goes before the service's command. Without it, that is "tini --".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	EntrypointWrapper []string `json:"entrypointWrapper,omitempty"`

	// SandboxImage is the pause image.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	SandboxImage string `json:"sandboxImage,omitempty"`

	// RegistryConfigPath is containerd's directory of registry settings.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	RegistryConfigPath string `json:"registryConfigPath,omitempty"`

	// ImagePullSecret, of type kubernetes.io/dockerconfigjson, lets CRI-O pull jobs' images.
	// +optional
	ImagePullSecret *NameReference `json:"imagePullSecret,omitempty"`

	// CRINamespace holds jobs' containers. Without it, that is yt.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	CRINamespace string `json:"criNamespace,omitempty"`

	// BaseCgroup holds jobs' cgroups. Without it, that is /yt.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	BaseCgroup string `json:"baseCgroup,omitempty"`

	// APIRetryTimeoutSeconds is how long the node retries a call to the service, once a second.
	// +optional
	// +kubebuilder:validation:Minimum=0
	APIRetryTimeoutSeconds *int32 `json:"apiRetryTimeoutSeconds,omitempty"`

	// ImageSizeEstimation is the space, in bytes, that is set aside in the ImageCache for a pull.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ImageSizeEstimation *int64 `json:"imageSizeEstimation,omitempty"`

	// ImageCompressionRatioEstimation is how many times larger an image is once unpacked in the ImageCache.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ImageCompressionRatioEstimation *int32 `json:"imageCompressionRatioEstimation,omitempty"`

	// AlwaysPullLatestImage pulls images tagged latest even if the ImageCache has them.
	// +optional
	AlwaysPullLatestImage *bool `json:"alwaysPullLatestImage,omitempty"`

	// ImagePullPeriodSeconds is the age at which an image in the ImageCache is pulled again.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ImagePullPeriodSeconds *int32 `json:"imagePullPeriodSeconds,omitempty"`
}

// GPUInfoProvider is where a node learns about its GPUs.
//
// +kubebuilder:validation:Enum=nvidia_smi;gpu_agent;nv_gpu_manager
type GPUInfoProvider string

// The values of GPUInfoProvider.
const (
	GPUInfoNvidiaSMI    GPUInfoProvider = "nvidia_smi"
	GPUInfoAgent        GPUInfoProvider = "gpu_agent"
	GPUInfoNvGPUManager GPUInfoProvider = "nv_gpu_manager"
)

// GPUManager says how a node learns about its GPUs.
type GPUManager struct {
	// GPUInfoProvider is gpu_agent when absent. The agent needs jobEnvironment.runtime; without
	// that, nvidia_smi takes its place.
	// +optional
	GPUInfoProvider GPUInfoProvider `json:"gpuInfoProvider,omitempty"`
}
