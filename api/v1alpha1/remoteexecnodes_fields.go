package v1alpha1

import corev1 "k8s.io/api/core/v1"

// RemoteExecNodesFields are the fields that are specific to a RemoteExecNodes.
// They are rendered into each cluster's objects, and overrides may patch them.
type RemoteExecNodesFields struct {
	// RemoteClusterSpec refers to the RemoteYtsaurus, in this namespace, that
	// describes the YTsaurus cluster to join.
	// +required
	RemoteClusterSpec YtsaurusReference `json:"remoteClusterSpec"`

	// Name is the name of the node group, which appears in labels. Changing it
	// replaces the StatefulSet. Defaults to "default".
	// +optional
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[-a-z0-9]*[a-z0-9]$`
	Name string `json:"name,omitempty"`

	// UseShortNames omits a prefix from object names. If false, the StatefulSet's
	// name starts with "end-" and its Service's name with "exec-nodes-", followed
	// by the group's name. Names are truncated so that the pods' addresses fit.
	// Changing this field replaces both objects. Defaults to true.
	// +optional
	// +kubebuilder:default=true
	UseShortNames *bool `json:"useShortNames,omitempty"`

	// CoreImage is the YTsaurus server image. Set coreImage or image.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	CoreImage string `json:"coreImage,omitempty"`

	// Image is the YTsaurus server image. It takes precedence over coreImage.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image,omitempty"`

	// JobImage is the image for CRI jobs that do not specify one. Defaults to the
	// server image.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	JobImage string `json:"jobImage,omitempty"`

	// ImagePullSecrets lists the Secrets to use for pulling the pod's images.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// EntrypointWrapper is a command that is prepended to the server's command.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	EntrypointWrapper []string `json:"entrypointWrapper,omitempty"`

	// Resources are the requests and limits of the exec node process. For each
	// resource, the node is configured to use the request, or the limit if the
	// request is zero.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	// JobResources are the requests and limits for users' jobs, interpreted like
	// resources. If unset, jobs share the node's resources.
	// +optional
	JobResources *corev1.ResourceRequirements `json:"jobResources,omitempty"`

	// Privileged runs containers in privileged mode, except those with their own
	// setting. Jobs need it to use tmpfs. Defaults to true.
	// +optional
	// +kubebuilder:default=true
	Privileged *bool `json:"privileged,omitempty"`

	// Locations are the directories that the exec node uses. A ChunkCache and a
	// Slots location are required. Each location must be inside one of the
	// volumeMounts.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule="self.exists(l, l.locationType == 'ChunkCache')",message="needs a ChunkCache location"
	// +kubebuilder:validation:XValidation:rule="self.exists(l, l.locationType == 'Slots')",message="needs a Slots location"
	Locations []Location `json:"locations,omitempty" patchStrategy:"merge" patchMergeKey:"path"`

	// Volumes lists the volumes of the pod.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Volumes []ExecNodeVolume `json:"volumes,omitempty" patchStrategy:"merge,retainKeys" patchMergeKey:"name"`

	// VolumeMounts are mounted in every container that Flotilla adds to the pod.
	// List a directory before any directory inside it.
	// +optional
	// +listType=map
	// +listMapKey=mountPath
	// +kubebuilder:validation:MaxItems=128
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty" patchStrategy:"merge" patchMergeKey:"mountPath"`

	// VolumeClaimTemplates give each pod its own PersistentVolumeClaims. Changing
	// them replaces the StatefulSet, and leaves the old claims on the cluster.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	VolumeClaimTemplates []ClaimTemplate `json:"volumeClaimTemplates,omitempty"`

	// Tags are the node tags that are reported to the masters, for job scheduling.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=1024
	Tags []string `json:"tags,omitempty"`

	// Rack is the name of the rack that is reported to the masters.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Rack string `json:"rack,omitempty"`

	// UseIPv4 makes the node resolve host names to IPv4 addresses. IPv4 is always
	// used unless useIpv6 is true.
	// +optional
	UseIPv4 bool `json:"useIpv4,omitempty"`

	// UseIPv6 makes the node resolve host names to IPv6 addresses.
	// +optional
	UseIPv6 bool `json:"useIpv6,omitempty"`

	// KeepSocket keeps the DNS resolver's socket open between queries.
	// +optional
	KeepSocket *bool `json:"keepSocket,omitempty"`

	// ForceTCP sends DNS queries over TCP.
	// +optional
	ForceTCP *bool `json:"forceTcp,omitempty"`

	// HostNetwork runs the pods in the host's network namespace, under the host's
	// name. Each Kubernetes node can then run at most one exec node.
	// +optional
	HostNetwork bool `json:"hostNetwork,omitempty"`

	// SetHostnameAsFQDN sets the pod's hostname to its fully qualified domain
	// name, which is then limited to 64 characters. Defaults to true.
	// +optional
	// +kubebuilder:default=true
	SetHostnameAsFQDN *bool `json:"setHostnameAsFqdn,omitempty"`

	// DNSPolicy is the DNS policy of the pods. If hostNetwork is true, it defaults
	// to ClusterFirstWithHostNet.
	// +optional
	// +kubebuilder:validation:Enum=ClusterFirst;ClusterFirstWithHostNet;Default;None
	DNSPolicy corev1.DNSPolicy `json:"dnsPolicy,omitempty"`

	// DNSConfig contains the DNS parameters of the pods.
	// +optional
	DNSConfig *corev1.PodDNSConfig `json:"dnsConfig,omitempty"`

	// PodLabels are added to the pods. The key yt_component and keys with the
	// prefix flotilla.dev/ are not allowed.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	PodLabels map[string]string `json:"podLabels,omitempty"`

	// PodAnnotations are added to the pods. Keys with the prefix flotilla.dev/ are
	// not allowed.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	PodAnnotations map[string]string `json:"podAnnotations,omitempty"`

	// ExtraPodAnnotations are added to the pods, and to every other object except
	// the monitoring Service. Prefer podAnnotations.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	ExtraPodAnnotations map[string]string `json:"extraPodAnnotations,omitempty"`

	// NodeSelector contains the labels that a node must have to run the pods.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations allow the pods to run on nodes with matching taints.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Affinity contains the scheduling constraints of the pods within a cluster.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// ServiceAccountName is the name of the pods' ServiceAccount, which must exist
	// on each cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// PriorityClassName is the name of the pods' PriorityClass, which must exist
	// on each cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// UpdateStrategy is how the pods within one cluster are replaced. Changing it
	// makes a new revision, and restarts no pod.
	// +optional
	UpdateStrategy *ExecNodeUpdateStrategy `json:"updateStrategy,omitempty"`

	// RuntimeClassName is the name of the pods' RuntimeClass.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	RuntimeClassName *string `json:"runtimeClassName,omitempty"`

	// TerminationGracePeriodSeconds is how long a pod has to terminate. Running
	// jobs are drained first only if the RemoteYtsaurus has an httpProxy. The
	// default is then long enough for a drain: 240 with the default heartbeat.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`

	// InitContainers are extra init containers, each given as a YAML string. They
	// run before the init containers that Flotilla adds.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=65536
	InitContainers []string `json:"initContainers,omitempty"`

	// Sidecars are extra containers that run beside the server, each given as a
	// YAML string.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=65536
	Sidecars []string `json:"sidecars,omitempty"`

	// MonitoringPort is the port for metrics and the readiness probe. Defaults to
	// 10029.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	MonitoringPort *int32 `json:"monitoringPort,omitempty"`

	// ReadinessProbeParams sets the timing of the readiness probe.
	// +optional
	ReadinessProbeParams *ProbeParams `json:"readinessProbeParams,omitempty"`

	// MetricExporter configures the metrics that the node exports.
	// +optional
	MetricExporter *MetricExporter `json:"metricExporter,omitempty"`

	// Tracing sends traces to a Jaeger collector.
	// +optional
	Tracing *Tracing `json:"tracing,omitempty"`

	// Loggers configure the node's text logs. By default, the node logs level info
	// and above to a file, and level error to stderr.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Loggers []TextLogger `json:"loggers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// StructuredLoggers configure the node's structured logs, which are written to
	// files.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	StructuredLoggers []StructuredLogger `json:"structuredLoggers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// JobProxyLoggers configure the logs of the job proxy, the process that
	// supervises each job. The default is the same as for loggers, plus a debug
	// log file if jobProxyLogManager.mode is per_job_directory.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	JobProxyLoggers []TextLogger `json:"jobProxyLoggers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// JobProxyLogManager configures where job proxy logs are kept, and for how
	// long.
	// +optional
	JobProxyLogManager *JobProxyLogManager `json:"jobProxyLogManager,omitempty"`

	// JobEnvironment configures how jobs run. By default, jobs are processes in
	// the server's container.
	// +optional
	JobEnvironment *JobEnvironment `json:"jobEnvironment,omitempty"`

	// UsePorto runs jobs under Porto, unless jobEnvironment.cri is set.
	// +optional
	UsePorto bool `json:"usePorto,omitempty"`

	// GPUManager configures how the node discovers its GPUs.
	// +optional
	GPUManager *GPUManager `json:"gpuManager,omitempty"`

	// NativeTransport configures TLS between the node and the YTsaurus cluster.
	// +optional
	NativeTransport *NativeTransport `json:"nativeTransport,omitempty"`

	// CABundle refers to the CA certificates that nativeTransport trusts, in a
	// file named ca.crt. Defaults to the system's CA certificates.
	// +optional
	CABundle *CertificateSource `json:"caBundle,omitempty"`

	// CARootBundle replaces the system's CA certificates, for the node and its
	// jobs. Its main file is ca-certificates.crt.
	// +optional
	CARootBundle *CertificateSource `json:"caRootBundle,omitempty"`

	// ConfigOverrides refers to a ConfigMap at the hub that patches the generated
	// config files. Each key is a file name: ytserver-exec-node.yson,
	// containerd.toml or crio.conf. Each value is a YSON map.
	// +optional
	ConfigOverrides *NameReference `json:"configOverrides,omitempty"`

	// EphemeralCluster turns off syncing cached data to disk, which is faster but
	// less safe.
	// +optional
	EphemeralCluster bool `json:"ephemeralCluster,omitempty"`

	// ClusterFeatures are the feature flags of the YTsaurus cluster. Only
	// enableAnchorProfilingByDefault affects exec nodes.
	// +optional
	ClusterFeatures *ClusterFeatures `json:"clusterFeatures,omitempty"`

	// EnableAntiAffinity has no effect. Use affinity instead.
	// +optional
	EnableAntiAffinity *bool `json:"enableAntiAffinity,omitempty"`

	// Timbertruck must not be set, because remote exec nodes cannot deliver their
	// logs to the YTsaurus cluster.
	// +optional
	// +kubebuilder:validation:XValidation:rule="false",reason=FieldValueForbidden,message="remote nodes can't deliver logs with timbertruck"
	Timbertruck *Timbertruck `json:"timbertruck,omitempty"`
}

// YtsaurusReference refers to a RemoteYtsaurus in the same namespace.
type YtsaurusReference struct {
	// Name is the name of the RemoteYtsaurus.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// NameReference refers to a ConfigMap or Secret in the same namespace.
type NameReference struct {
	// Name is the name of the ConfigMap or Secret.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// ClusterFeatures are the feature flags of a YTsaurus cluster.
type ClusterFeatures struct {
	// EnableAnchorProfilingByDefault is the default value of enableAnchorProfiling
	// in spec.loggers.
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
