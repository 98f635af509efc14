package execnodes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

const (
	tokenDir, tokenKey = "/yt_sidecar_token", "token"
	caDir, caKey       = "/yt_sidecar_ca", "ca.crt"

	defaultHeartbeatSeconds = 30
	// maxGraceSeconds keeps a grace period within what a time.Duration holds.
	maxGraceSeconds = 1 << 31
)

// Like those in scripts.go, these scripts are constants. The first argument of each is sidecar.Dir.
const (
	// startNodeScript tells the sidecar of a new process, and runs it. The subshell keeps its settings from the node,
	// and its umask lets the sidecar, which is another user, read the files.
	startNodeScript = `set -e
(
` + fillFunction + `umask 022
text=$2
fill
: > "$1/` + sidecar.StopFile + `"
printf '%s\n' "$text" > "$1/` + sidecar.NodeFile + `"
)
shift 2
exec "$@"
`
	// awaitDrainScript waits for the sidecar, but no longer than $2 seconds, in case the sidecar is dead.
	// An image may lack the program sleep, so it pauses by reading from a silent coprocess.
	awaitDrainScript = `[[ -s $1/` + sidecar.StopFile + ` ]] || echo stop > "$1/` + sidecar.StopFile + `"
coproc { read -r; }
until [[ -s $1/` + sidecar.ReleaseFile + ` ]] || ((SECONDS > $2)); do
  read -r -t 0.5 -u "${COPROC[0]}"
done
read -r outcome < "$1/` + sidecar.ReleaseFile + `"
echo "${outcome:-the sidecar did not answer}"
[[ $outcome == ` + sidecar.Drained + ` ]]
`
)

// httpProxy is nil if the pods get no sidecar.
func (n nodeGroup) httpProxy() *v1alpha1.YtsaurusHTTPProxy {
	return n.ctx.Inputs.Ytsaurus[n.RemoteClusterSpec.Name].HTTPProxy
}

func (n nodeGroup) drainVolumes() []builtInVolume {
	proxy := n.httpProxy()
	if proxy == nil {
		return nil
	}
	volumes := []builtInVolume{
		// In memory, so that a disk that jobs have filled can't keep a hook from writing.
		{"yt-sidecar", sidecar.Dir, roleServer | roleJobs | roleSidecar, corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("1Mi"))},
		}},
		{"yt-sidecar-token", tokenDir, roleSidecar, secretSource(proxy.TokenSecretName, corev1.KeyToPath{Key: tokenKey, Path: tokenKey})},
	}
	if proxy.CAConfigMapName != "" {
		volumes = append(volumes, builtInVolume{"yt-sidecar-ca", caDir, roleSidecar, configMapSource(proxy.CAConfigMapName, corev1.KeyToPath{Key: caKey, Path: caKey})})
	}
	return volumes
}

// addDrain adds the sidecar and its hooks to a pod that has only the built-in containers.
func (n nodeGroup) addDrain(pod *corev1.PodSpec) {
	proxy := n.httpProxy()
	if proxy == nil {
		return
	}
	heartbeat := int64(cmp.Or(proxy.NodeHeartbeatSeconds, defaultHeartbeatSeconds))
	// A drain takes up to three heartbeats and the jobs' minute. The record's removal gets another minute, and 30 seconds are spare.
	pod.TerminationGracePeriodSeconds = new(ptr.Deref(n.TerminationGracePeriodSeconds, 3*heartbeat+150))
	grace := time.Duration(min(*pod.TerminationGracePeriodSeconds, maxGraceSeconds)) * time.Second

	server := &pod.Containers[0]
	server.Command = slices.Concat([]string{"bash", "-c", startNodeScript, "start-node", sidecar.Dir, escapeForKubelet(n.address)}, server.Command)
	// The kubelet stops all containers at once, so the one that runs the jobs must wait too.
	for i := range pod.Containers {
		pod.Containers[i].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{
			"bash", "-c", awaitDrainScript, "await-drain", sidecar.Dir, strconv.Itoa(int(sidecar.DrainTime(grace).Seconds()) + 1),
		}}}}
	}
	pod.InitContainers = append(pod.InitContainers, n.sidecar(proxy, grace, time.Duration(heartbeat)*time.Second))
}

func (n nodeGroup) sidecar(proxy *v1alpha1.YtsaurusHTTPProxy, grace, heartbeat time.Duration) corev1.Container {
	// Requests equal limits, so that a pod of the class Guaranteed stays in it.
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	c := corev1.Container{
		Name:            sidecar.Container,
		Image:           proxy.SidecarImage,
		ImagePullPolicy: corev1.PullIfNotPresent,
		RestartPolicy:   new(corev1.ContainerRestartPolicyAlways),
		Command:         []string{sidecar.Program},
		Args: []string{
			"--url=" + escapeForKubelet(proxy.URL), "--token-file=" + path.Join(tokenDir, tokenKey),
			"--grace-period=" + grace.String(), "--heartbeat-period=" + heartbeat.String(),
		},
		Resources: corev1.ResourceRequirements{Requests: resources, Limits: resources.DeepCopy()},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{sidecar.Program, "probe"}}},
			// One failure counts, or a node that has restarted would stay ready while it registers.
			PeriodSeconds: 5, TimeoutSeconds: 10, FailureThreshold: 1,
		},
		SecurityContext: &corev1.SecurityContext{
			// The image names the user. OpenShift assigns its own, and refuses a pod that names one.
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if proxy.CAConfigMapName != "" {
		c.Args = append(c.Args, "--ca-file="+path.Join(caDir, caKey))
	}
	for _, v := range n.drainVolumes() {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: v.name, MountPath: v.dir, ReadOnly: v.source.EmptyDir == nil})
	}
	return c
}

// nodeAddress returns the address that a node with this config registers as. It may contain placeholders.
func nodeAddress(config yson.Map) string {
	resolver, _ := config["address_resolver"].(yson.Map)
	host, _ := resolver["localhost_name_override"].(yson.String)
	port := config["rpc_port"]
	switch port.(type) {
	case yson.Int, yson.Uint:
	default:
		port = yson.Int(ytconfig.RPCPort)
	}
	return fmt.Sprintf("%s:%d", cmp.Or(host, "{POD_FQDN}"), port)
}

// hubImageField points at the sidecar's image in pod, if the hub must supply that image.
func (n nodeGroup) hubImageField(pod *corev1.PodSpec) *string {
	if proxy := n.httpProxy(); proxy == nil || proxy.SidecarImage != "" {
		return nil
	}
	// The user's init containers come first.
	return &pod.InitContainers[len(pod.InitContainers)-1].Image
}
