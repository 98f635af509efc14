package v1alpha1

// JobEnvironment configures how an exec node runs jobs.
type JobEnvironment struct {
	// UserSlots is the number of jobs that a node can run at the same time.
	// Defaults to five for each CPU that is available to jobs.
	// +optional
	// +kubebuilder:validation:Minimum=0
	UserSlots *int32 `json:"userSlots,omitempty"`

	// CRI runs each job in its own container, through a CRI service. Set it to {}
	// to enable that with default settings.
	// +optional
	CRI *CRIEnvironment `json:"cri,omitempty"`

	// Isolated runs the CRI service in a separate, privileged container named
	// "jobs". If false, spec.entrypointWrapper must start the service in the
	// server's container. Defaults to true.
	// +optional
	Isolated *bool `json:"isolated,omitempty"`

	// UseArtifactBinds gives CRI jobs their files as bind mounts rather than
	// links. Defaults to true.
	// +optional
	UseArtifactBinds *bool `json:"useArtifactBinds,omitempty"`

	// DoNotSetUserID stops CRI jobs from running as the user of their job slot.
	// Defaults to true.
	// +optional
	DoNotSetUserID *bool `json:"doNotSetUserId,omitempty"`

	// Runtime selects a GPU container runtime for CRI jobs. Request the GPUs
	// themselves in spec.jobResources.
	// +optional
	Runtime *JobRuntime `json:"runtime,omitempty"`
}

// JobRuntime selects a GPU container runtime.
//
// +kubebuilder:validation:XValidation:rule="!has(self.nvidia) || !has(self.metax)",message="set only one of nvidia and metax"
type JobRuntime struct {
	// Nvidia selects the NVIDIA runtime when set to {}.
	// +optional
	Nvidia *GPURuntime `json:"nvidia,omitempty"`
	// Metax selects the MetaX runtime when set to {}.
	// +optional
	Metax *GPURuntime `json:"metax,omitempty"`
}

// GPURuntime has no settings.
type GPURuntime struct{}

// CRIService is the container runtime that runs the containers of jobs.
//
// +kubebuilder:validation:Enum=containerd;crio;none
type CRIService string

// The values of CRIService.
const (
	CRIContainerd CRIService = "containerd"
	CRICrio       CRIService = "crio"
	CRINone       CRIService = "none"
)

// CRIEnvironment configures the CRI service, which runs each job in its own
// container.
type CRIEnvironment struct {
	// CRIService is the container runtime to run: containerd, crio or none. With
	// none, you must provide a service that listens on cri.sock in the ImageCache
	// location. Defaults to containerd.
	// +optional
	CRIService CRIService `json:"criService,omitempty"`

	// MonitoringPort is the port for the CRI service's metrics. Set it to 0 to
	// disable them. Defaults to 10026.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	MonitoringPort *int32 `json:"monitoringPort,omitempty"`

	// EntrypointWrapper is a command that is prepended to the CRI service's
	// command. Defaults to "tini --".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	EntrypointWrapper []string `json:"entrypointWrapper,omitempty"`

	// SandboxImage is the image of the sandbox (pause) container.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	SandboxImage string `json:"sandboxImage,omitempty"`

	// RegistryConfigPath is the directory that containerd reads its registry
	// settings from.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	RegistryConfigPath string `json:"registryConfigPath,omitempty"`

	// ImagePullSecret refers to a Secret of type kubernetes.io/dockerconfigjson,
	// which CRI-O uses to pull the images of jobs.
	// +optional
	ImagePullSecret *NameReference `json:"imagePullSecret,omitempty"`

	// CRINamespace is the CRI namespace for the containers of jobs. Defaults to
	// yt.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	CRINamespace string `json:"criNamespace,omitempty"`

	// BaseCgroup is the parent cgroup of the jobs' cgroups. Defaults to /yt.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	BaseCgroup string `json:"baseCgroup,omitempty"`

	// APIRetryTimeoutSeconds is how long the node retries a failed call to the CRI
	// service. It retries once a second.
	// +optional
	// +kubebuilder:validation:Minimum=0
	APIRetryTimeoutSeconds *int32 `json:"apiRetryTimeoutSeconds,omitempty"`

	// ImageSizeEstimation is the space, in bytes, to reserve in the ImageCache
	// location for an image pull.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ImageSizeEstimation *int64 `json:"imageSizeEstimation,omitempty"`

	// ImageCompressionRatioEstimation is how many times larger an image is
	// expected to be after it is unpacked in the ImageCache location.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ImageCompressionRatioEstimation *int32 `json:"imageCompressionRatioEstimation,omitempty"`

	// AlwaysPullLatestImage pulls images with the tag "latest" even if they are
	// already cached.
	// +optional
	AlwaysPullLatestImage *bool `json:"alwaysPullLatestImage,omitempty"`

	// ImagePullPeriodSeconds is the age at which a cached image is pulled again.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ImagePullPeriodSeconds *int32 `json:"imagePullPeriodSeconds,omitempty"`
}

// GPUInfoProvider is a source of information about a node's GPUs.
//
// +kubebuilder:validation:Enum=nvidia_smi;gpu_agent;nv_gpu_manager
type GPUInfoProvider string

// The values of GPUInfoProvider.
const (
	GPUInfoNvidiaSMI    GPUInfoProvider = "nvidia_smi"
	GPUInfoAgent        GPUInfoProvider = "gpu_agent"
	GPUInfoNvGPUManager GPUInfoProvider = "nv_gpu_manager"
)

// GPUManager configures how an exec node discovers its GPUs.
type GPUManager struct {
	// GPUInfoProvider is the source of information about the GPUs. gpu_agent
	// requires jobEnvironment.runtime: if that is unset, nvidia_smi is used
	// instead. Defaults to gpu_agent.
	// +optional
	GPUInfoProvider GPUInfoProvider `json:"gpuInfoProvider,omitempty"`
}
