package v1alpha1

import corev1 "k8s.io/api/core/v1"

// RemoteExecNodesFields are the fields that shape the nodes, and that overrides may patch.
type RemoteExecNodesFields struct {
	// RemoteClusterSpec names the RemoteYtsaurus, in this namespace, whose cluster the nodes join.
	// +required
	RemoteClusterSpec YtsaurusReference `json:"remoteClusterSpec"`

	// Name is the node group's. It appears in labels, and changing it replaces the StatefulSet.
	// +optional
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[-a-z0-9]*[a-z0-9]$`
	Name string `json:"name,omitempty"`

	// UseShortNames, if false, starts the names of the StatefulSet and its Service with "end-" or
	// "exec-nodes-" and the group, as far as the pods' addresses have room. Changing it replaces both.
	// +optional
	// +kubebuilder:default=true
	UseShortNames *bool `json:"useShortNames,omitempty"`

	// CoreImage is the YTsaurus server image.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	CoreImage string `json:"coreImage,omitempty"`

	// Image takes the place of coreImage.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image,omitempty"`

	// JobImage is the image of CRI jobs that name none. Without it, they use the server image.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	JobImage string `json:"jobImage,omitempty"`

	// ImagePullSecrets hold the credentials for the pod's images.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// EntrypointWrapper goes before the server's command.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	EntrypointWrapper []string `json:"entrypointWrapper,omitempty"`

	// Resources are those of the node process. It counts on each request, or on the limit where
	// the request is zero.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	// JobResources are those of users' jobs, counted in the same way. Without them, jobs share the node's.
	// +optional
	JobResources *corev1.ResourceRequirements `json:"jobResources,omitempty"`

	// Privileged applies to every container that has no setting of its own. Jobs need it for tmpfs.
	// +optional
	// +kubebuilder:default=true
	Privileged *bool `json:"privileged,omitempty"`

	// Locations are the node's directories. It needs a ChunkCache and a Slots location, and each
	// must lie in one of volumeMounts.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule="self.exists(l, l.locationType == 'ChunkCache')",message="needs a ChunkCache location"
	// +kubebuilder:validation:XValidation:rule="self.exists(l, l.locationType == 'Slots')",message="needs a Slots location"
	Locations []Location `json:"locations,omitempty" patchStrategy:"merge" patchMergeKey:"path"`

	// Volumes are the pod's.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Volumes []ExecNodeVolume `json:"volumes,omitempty" patchStrategy:"merge,retainKeys" patchMergeKey:"name"`

	// VolumeMounts apply to every built-in container. List a directory before those inside it.
	// +optional
	// +listType=map
	// +listMapKey=mountPath
	// +kubebuilder:validation:MaxItems=128
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty" patchStrategy:"merge" patchMergeKey:"mountPath"`

	// VolumeClaimTemplates give each pod claims of its own. Changing them replaces the StatefulSet,
	// and leaves the old claims on the spoke.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	VolumeClaimTemplates []ClaimTemplate `json:"volumeClaimTemplates,omitempty"`

	// Tags are reported to the masters, for scheduling.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=1024
	Tags []string `json:"tags,omitempty"`

	// Rack is reported to the masters.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Rack string `json:"rack,omitempty"`

	// UseIPv4 resolves names to IPv4 addresses. It is implied unless useIpv6 is set.
	// +optional
	UseIPv4 bool `json:"useIpv4,omitempty"`

	// UseIPv6 resolves names to IPv6 addresses.
	// +optional
	UseIPv6 bool `json:"useIpv6,omitempty"`

	// KeepSocket keeps the resolver's socket open between queries.
	// +optional
	KeepSocket *bool `json:"keepSocket,omitempty"`

	// ForceTCP sends DNS queries over TCP.
	// +optional
	ForceTCP *bool `json:"forceTcp,omitempty"`

	// HostNetwork runs the node on its machine's network and under its machine's name, so that a
	// machine holds at most one.
	// +optional
	HostNetwork bool `json:"hostNetwork,omitempty"`

	// SetHostnameAsFQDN makes the pod's full name its host name, which limits that to 64 characters.
	// +optional
	// +kubebuilder:default=true
	SetHostnameAsFQDN *bool `json:"setHostnameAsFqdn,omitempty"`

	// DNSPolicy is the pod's. Under hostNetwork it defaults to ClusterFirstWithHostNet.
	// +optional
	// +kubebuilder:validation:Enum=ClusterFirst;ClusterFirstWithHostNet;Default;None
	DNSPolicy corev1.DNSPolicy `json:"dnsPolicy,omitempty"`

	// DNSConfig is the pod's.
	// +optional
	DNSConfig *corev1.PodDNSConfig `json:"dnsConfig,omitempty"`

	// PodLabels are added to the pods. They can't set yt_component or
	// a key under flotilla.dev/.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	PodLabels map[string]string `json:"podLabels,omitempty"`

	// PodAnnotations are added to the pods. They can't set a key under flotilla.dev/.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	PodAnnotations map[string]string `json:"podAnnotations,omitempty"`

	// ExtraPodAnnotations are added to the pods and to every object but the monitoring Service.
	// Prefer podAnnotations.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	ExtraPodAnnotations map[string]string `json:"extraPodAnnotations,omitempty"`

	// NodeSelector is the pod's.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations are the pod's.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Affinity is the pod's.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// ServiceAccountName names the pods' ServiceAccount, which must exist on each spoke.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// PriorityClassName names the pods' PriorityClass, which must exist on each spoke.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// RuntimeClassName is the pod's.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	RuntimeClassName *string `json:"runtimeClassName,omitempty"`

	// TerminationGracePeriodSeconds is the pod's. Running jobs aren't drained first.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`

	// InitContainers are containers written as YAML. They run before the built-in ones.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=65536
	InitContainers []string `json:"initContainers,omitempty"`

	// Sidecars are containers written as YAML. They run beside the server.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=65536
	Sidecars []string `json:"sidecars,omitempty"`

	// MonitoringPort serves metrics and the readiness probe. Without it, that is 10029.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	MonitoringPort *int32 `json:"monitoringPort,omitempty"`

	// ReadinessProbeParams time the readiness probe.
	// +optional
	ReadinessProbeParams *ProbeParams `json:"readinessProbeParams,omitempty"`

	// MetricExporter shapes the metrics.
	// +optional
	MetricExporter *MetricExporter `json:"metricExporter,omitempty"`

	// Tracing sends traces to a Jaeger collector.
	// +optional
	Tracing *Tracing `json:"tracing,omitempty"`

	// Loggers write the node's text logs. Without any, it logs to a file from level info and to
	// stderr from level error.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Loggers []TextLogger `json:"loggers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// StructuredLoggers write the node's structured logs, to files.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	StructuredLoggers []StructuredLogger `json:"structuredLoggers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// JobProxyLoggers write the logs of the process that supervises each job. They default as
	// loggers do, with a debug file added in mode per_job_directory.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	JobProxyLoggers []TextLogger `json:"jobProxyLoggers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// JobProxyLogManager says where those logs are kept, and for how long.
	// +optional
	JobProxyLogManager *JobProxyLogManager `json:"jobProxyLogManager,omitempty"`

	// JobEnvironment says how jobs run. Without it, they are processes in the server's container.
	// +optional
	JobEnvironment *JobEnvironment `json:"jobEnvironment,omitempty"`

	// UsePorto runs jobs under Porto, unless jobEnvironment.cri is set.
	// +optional
	UsePorto bool `json:"usePorto,omitempty"`

	// GPUManager says how the node learns about its GPUs.
	// +optional
	GPUManager *GPUManager `json:"gpuManager,omitempty"`

	// NativeTransport sets up TLS between the node and the cluster.
	// +optional
	NativeTransport *NativeTransport `json:"nativeTransport,omitempty"`

	// CABundle holds, as ca.crt, the authorities that nativeTransport trusts. Without it, those
	// are the system's.
	// +optional
	CABundle *CertificateSource `json:"caBundle,omitempty"`

	// CARootBundle replaces the system's authorities, for the node and its jobs. Its main file is
	// ca-certificates.crt.
	// +optional
	CARootBundle *CertificateSource `json:"caRootBundle,omitempty"`

	// ConfigOverrides names a ConfigMap at the hub whose entries patch the generated configs. An
	// entry is a YSON map, named after its file: ytserver-exec-node.yson, containerd.toml or crio.conf.
	// +optional
	ConfigOverrides *NameReference `json:"configOverrides,omitempty"`

	// EphemeralCluster trades the safety of cached data for speed, by never syncing it to disk.
	// +optional
	EphemeralCluster bool `json:"ephemeralCluster,omitempty"`

	// ClusterFeatures are the YTsaurus cluster's. Only enableAnchorProfilingByDefault affects exec nodes.
	// +optional
	ClusterFeatures *ClusterFeatures `json:"clusterFeatures,omitempty"`

	// EnableAntiAffinity has no effect. Use affinity.
	// +optional
	EnableAntiAffinity *bool `json:"enableAntiAffinity,omitempty"`

	// Timbertruck is refused: remote nodes can't deliver their logs to the cluster.
	// +optional
	// +kubebuilder:validation:XValidation:rule="false",reason=FieldValueForbidden,message="remote nodes can't deliver logs with timbertruck"
	Timbertruck *Timbertruck `json:"timbertruck,omitempty"`
}

// YtsaurusReference names a RemoteYtsaurus.
type YtsaurusReference struct {
	// Name is the RemoteYtsaurus's.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// NameReference names a ConfigMap or Secret in the same namespace.
type NameReference struct {
	// Name is the object's.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// ClusterFeatures are switches of a YTsaurus cluster.
type ClusterFeatures struct {
	// EnableAnchorProfilingByDefault is the default of enableAnchorProfiling in spec.loggers.
	// +optional
	EnableAnchorProfilingByDefault bool `json:"enableAnchorProfilingByDefault,omitempty"`
	// EnableImageHeater has no effect on exec nodes.
	// +optional
	EnableImageHeater bool `json:"enableImageHeater,omitempty"`
	// HTTPProxyHaveChytAddress has no effect on exec nodes.
	// +optional
	HTTPProxyHaveChytAddress bool `json:"httpProxyHaveChytAddress,omitempty"`
	// HTTPProxyHaveHTTPSAddress has no effect on exec nodes.
	// +optional
	HTTPProxyHaveHTTPSAddress bool `json:"httpProxyHaveHttpsAddress,omitempty"`
	// RPCProxyHavePublicAddress has no effect on exec nodes.
	// +optional
	RPCProxyHavePublicAddress bool `json:"rpcProxyHavePublicAddress,omitempty"`
	// SecureClusterTransports has no effect on exec nodes.
	// +optional
	SecureClusterTransports bool `json:"secureClusterTransports,omitempty"`
}
