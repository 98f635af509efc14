package execnodes

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
)

const (
	metricsPort    = "metrics"
	criMetricsPort = "cri-metrics"
)

const serverContainer = "ytserver"

func (n nodeGroup) pod() (corev1.PodSpec, error) {
	pod := corev1.PodSpec{
		InitContainers:                []corev1.Container{n.prepareLocations(), n.postprocessConfig()},
		Containers:                    []corev1.Container{n.server()},
		Volumes:                       n.volumes(),
		EnableServiceLinks:            new(false),
		HostNetwork:                   n.HostNetwork,
		SetHostnameAsFQDN:             new(ptr.Deref(n.SetHostnameAsFQDN, true)),
		DNSPolicy:                     n.DNSPolicy,
		DNSConfig:                     n.DNSConfig,
		ImagePullSecrets:              n.ImagePullSecrets,
		NodeSelector:                  n.NodeSelector,
		Tolerations:                   n.Tolerations,
		Affinity:                      n.Affinity,
		ServiceAccountName:            n.ServiceAccountName,
		PriorityClassName:             n.PriorityClassName,
		RuntimeClassName:              n.RuntimeClassName,
		TerminationGracePeriodSeconds: n.TerminationGracePeriodSeconds,
	}
	if pod.HostNetwork && pod.DNSPolicy == "" {
		pod.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	}
	if n.hasJobsContainer() {
		pod.Containers = append(pod.Containers, n.jobs())
	}
	n.addDrain(&pod)
	err := n.addUserContainers(&pod)
	return pod, err
}

func (n nodeGroup) hasJobsContainer() bool { return n.cri.Managed() && n.cri.Isolated }

func (n nodeGroup) privileged() bool { return ytconfig.Privileged(n.RemoteExecNodesFields) }

// container returns the fields that all built-in containers share.
func (n nodeGroup) container(name string, roles role, command []string) corev1.Container {
	fromPod := func(name, fieldPath string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: fieldPath}}}
	}
	env := append([]corev1.EnvVar{
		fromPod("K8S_POD_NAME", "metadata.name"),
		fromPod("K8S_POD_NAMESPACE", "metadata.namespace"),
		fromPod("K8S_NODE_NAME", "spec.nodeName"),
	}, ytconfig.RootBundleEnv(n.RemoteExecNodesFields)...)
	if vendor := ytconfig.GPUAgentVendor(n.RemoteExecNodesFields); vendor != "" && roles&roleJobs != 0 {
		env = append(env, corev1.EnvVar{Name: "YT_GPU_PROVIDER", Value: vendor})
	}
	if roles != roleInit {
		env = append(env, n.criToolsEnv()...)
	}
	return corev1.Container{
		Name:                     name,
		Image:                    ytconfig.ServerImage(n.RemoteExecNodesFields),
		Command:                  command,
		Env:                      env,
		Resources:                *n.Resources.DeepCopy(),
		VolumeMounts:             n.mounts(roles),
		SecurityContext:          &corev1.SecurityContext{Privileged: new(n.privileged())},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// criToolsEnv lets crictl and ctr find the service.
func (n nodeGroup) criToolsEnv() []corev1.EnvVar {
	if !n.cri.Managed() {
		return nil
	}
	var env []corev1.EnvVar
	if n.cri.Service == v1alpha1.CRIContainerd {
		env = []corev1.EnvVar{
			{Name: "CONTAINERD_ADDRESS", Value: escapeForKubelet(n.cri.Socket)},
			{Name: "CONTAINERD_NAMESPACE", Value: "k8s.io"},
		}
	}
	return append(env, corev1.EnvVar{Name: "CONTAINER_RUNTIME_ENDPOINT", Value: escapeForKubelet(n.cri.Endpoint())})
}

// escapeForKubelet escapes an argument or a variable's value for the kubelet, which expands $(NAME) and turns $$ into $.
func escapeForKubelet(s string) string { return strings.ReplaceAll(s, "$", "$$") }

func (n nodeGroup) server() corev1.Container {
	roles := roleServer
	if n.cri.Managed() && !n.cri.Isolated {
		roles |= roleJobs
	}
	command := []string{"/usr/bin/ytserver-node", "--config", path.Join(ytconfig.ConfigDir, ytconfig.NodeFile)}
	c := n.container(serverContainer, roles, slices.Concat(n.EntrypointWrapper, command))
	if n.JobResources != nil && !n.hasJobsContainer() {
		c.Resources = sum(n.Resources, *n.JobResources)
	}
	c.Ports = []corev1.ContainerPort{tcp(metricsPort, ytconfig.MonitoringPort(n.RemoteExecNodesFields)), tcp("rpc", ytconfig.RPCPort)}
	timing := ptr.Deref(n.ReadinessProbeParams, v1alpha1.ProbeParams{})
	c.ReadinessProbe = &corev1.Probe{
		ProbeHandler:        corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/orchid/service", Port: intstr.FromString(metricsPort)}},
		InitialDelaySeconds: timing.InitialDelaySeconds,
		TimeoutSeconds:      timing.TimeoutSeconds,
		PeriodSeconds:       timing.PeriodSeconds,
		SuccessThreshold:    timing.SuccessThreshold,
		FailureThreshold:    timing.FailureThreshold,
	}
	return c
}

// jobs returns the container that runs the CRI service, and with it the users' jobs.
func (n nodeGroup) jobs() corev1.Container {
	wrapper := n.cri.Spec.EntrypointWrapper
	if len(wrapper) == 0 {
		wrapper = []string{"tini", "--"}
	}
	c := n.container("jobs", roleJobs, slices.Concat(wrapper, []string{string(n.cri.Service)}))
	c.Args = []string{"--config", path.Join(n.cri.Dir(), ytconfig.ContainerdFile)}
	if n.cri.Service == v1alpha1.CRICrio {
		// An empty --config-dir keeps the image's drop-in configs from overriding this config.
		c.Args = []string{"--config", path.Join(n.cri.Dir(), ytconfig.CrioFile), "--config-dir", ""}
	}
	c.SecurityContext.Privileged = new(true)
	if n.cri.MonitoringPort != 0 {
		c.Ports = []corev1.ContainerPort{tcp(criMetricsPort, n.cri.MonitoringPort)}
	}
	if n.JobResources != nil {
		c.Resources = *n.JobResources
	} else {
		// Jobs use the resources that the server has requested. An omitted request would default to the limit.
		c.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
	}
	return c
}

func tcp(name string, port int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: port, Protocol: corev1.ProtocolTCP}
}

// sum adds requests to requests and limits to limits, as the YTsaurus operator does.
// It differs from the operator only where Kubernetes would refuse the result.
func sum(a, b corev1.ResourceRequirements) corev1.ResourceRequirements {
	total := corev1.ResourceRequirements{Requests: add(a.Requests, b.Requests), Limits: add(a.Limits, b.Limits)}
	for name, request := range total.Requests {
		limit, limited := total.Limits[name]
		if !limited {
			continue
		}
		if request.Cmp(limit) > 0 {
			// One of a and b has no limit, so use its request instead.
			limit = limitOrRequest(a, name)
			limit.Add(limitOrRequest(b, name))
			total.Limits[name] = limit
		}
		// Devices and huge pages can't be overcommitted.
		if strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			total.Requests[name] = limit.DeepCopy()
		}
	}
	return total
}

func limitOrRequest(r corev1.ResourceRequirements, name corev1.ResourceName) resource.Quantity {
	if limit, ok := r.Limits[name]; ok {
		return limit.DeepCopy()
	}
	return r.Requests[name].DeepCopy()
}

func add(lists ...corev1.ResourceList) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, list := range lists {
		for name, amount := range list {
			soFar := total[name]
			soFar.Add(amount)
			total[name] = soFar
		}
	}
	return total
}
