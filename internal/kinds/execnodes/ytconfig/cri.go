package ytconfig

import (
	"cmp"
	"fmt"
	"path"

	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// The main config files of the CRI services.
const (
	ContainerdFile = "containerd.toml"
	CrioFile       = "crio.conf"
)

const (
	crioPolicyFile  = "policy.json"
	crioSeccompFile = "seccomp-privileged.json"
)

// CRIFiles names the Files of every service.
func CRIFiles() []string { return []string{ContainerdFile, CrioFile, crioPolicyFile, crioSeccompFile} }

// CRI is the service that runs jobs' containers, with its defaults filled in.
type CRI struct {
	Spec    v1alpha1.CRIEnvironment
	Service v1alpha1.CRIService
	// Isolated says that the service runs outside the server's container.
	Isolated bool
	Socket   string
	// MonitoringPort is 0 if the service has none.
	MonitoringPort int32

	root, gpuRuntime, gpuBinary string
}

// CRIOf returns nil for nodes whose jobs don't run in containers.
func CRIOf(f *fields) *CRI {
	env := environment(f)
	if env.CRI == nil {
		return nil
	}
	c := &CRI{
		Spec:     *env.CRI,
		Service:  cmp.Or(env.CRI.CRIService, v1alpha1.CRIContainerd),
		Isolated: ptr.Deref(env.Isolated, true),
		root:     firstPath(f, v1alpha1.LocationImageCache),
	}
	c.gpuRuntime, c.gpuBinary = gpuRuntime(f)
	socket := "cri.sock"
	if c.Service == v1alpha1.CRIContainerd {
		socket = "containerd.sock"
	}
	c.Socket = path.Join(cmp.Or(c.root, ConfigDir), socket)
	if c.Managed() {
		c.MonitoringPort = ptr.Deref(env.CRI.MonitoringPort, 10026)
	}
	return c
}

// Managed reports whether there is a service for Flotilla to configure. c may be nil.
func (c *CRI) Managed() bool { return c != nil && c.Service != v1alpha1.CRINone }

// Endpoint is the socket as a gRPC address.
func (c *CRI) Endpoint() string { return "unix://" + c.Socket }

// Dir is where the service finds its Files.
func (c *CRI) Dir() string { return path.Join(ConfigDir, string(c.Service)) }

// Files returns the configs of a Managed service, by file name.
func (c *CRI) Files() map[string]yson.Map {
	if c.Service == v1alpha1.CRIContainerd {
		return map[string]yson.Map{ContainerdFile: c.containerd()}
	}
	return map[string]yson.Map{
		CrioFile:        c.crio(),
		crioPolicyFile:  {"default": yson.List{yson.Map{"type": yson.String("insecureAcceptAnything")}}},
		crioSeccompFile: {"defaultAction": yson.String("SCMP_ACT_ALLOW")},
	}
}

func (c *CRI) containerd() yson.Map {
	runtime := func(options yson.Map) yson.Map {
		return yson.Map{"runtime_type": yson.String("io.containerd.runc.v2"), "sandbox_mode": yson.String("podsandbox"), "options": options}
	}
	runtimes := yson.Map{"runc": runtime(yson.Map{"SystemdCgroup": yson.Bool(false)})}
	if c.gpuRuntime != "" {
		runtimes[c.gpuRuntime] = runtime(yson.Map{"BinaryName": yson.String(c.gpuBinary)})
	}
	registry := yson.Map{}
	setString(registry, "config_path", c.Spec.RegistryConfigPath)
	plugin := yson.Map{
		"restrict_oom_score_adj":      yson.Bool(true),
		"image_pull_progress_timeout": yson.String("5m0s"),
		"cni":                         yson.Map{"conf_dir": yson.String("/etc/cni/net.d"), "bin_dir": yson.String("/usr/local/lib/cni")},
		"containerd":                  yson.Map{"default_runtime_name": yson.String(cmp.Or(c.gpuRuntime, "runc")), "runtimes": runtimes},
		"registry":                    registry,
	}
	setString(plugin, "sandbox_image", c.Spec.SandboxImage)
	config := yson.Map{
		"version": yson.Int(2),
		"grpc":    yson.Map{"address": yson.String(c.Socket), "uid": yson.Int(0), "gid": yson.Int(0)},
		"plugins": yson.Map{"io.containerd.grpc.v1.cri": plugin},
	}
	setString(config, "root", c.root)
	if c.MonitoringPort != 0 {
		config["metrics"] = yson.Map{"address": yson.String(fmt.Sprintf(":%d", c.MonitoringPort))}
	}
	return config
}

func (c *CRI) crio() yson.Map {
	const programs = "/usr/libexec/crio/"
	runtime := func(binary string) yson.Map {
		return yson.Map{
			"runtime_type":        yson.String("oci"),
			"runtime_path":        yson.String(binary),
			"monitor_path":        yson.String(programs + "conmon"),
			"monitor_cgroup":      yson.String("pod"),
			"allowed_annotations": yson.Strings("io.kubernetes.cri-o.ShmSize"),
		}
	}
	runtimes := yson.Map{"runc": runtime(programs + "runc"), "crun": runtime(programs + "crun")}
	if c.gpuRuntime != "" {
		runtimes[c.gpuRuntime] = runtime(c.gpuBinary)
	}
	image := yson.Map{"signature_policy": yson.String(path.Join(c.Dir(), crioPolicyFile))}
	setString(image, "pause_image", c.Spec.SandboxImage)
	if c.Spec.ImagePullSecret != nil {
		credentials := yson.String(path.Join(PullSecretDir, PullSecretFile))
		image["global_auth_file"], image["pause_image_auth_file"] = credentials, credentials
	}
	crio := yson.Map{
		"api":   yson.Map{"listen": yson.String(c.Socket)},
		"image": image,
		"runtime": yson.Map{
			"cgroup_manager":             yson.String("cgroupfs"),
			"conmon_cgroup":              yson.String("pod"),
			"default_runtime":            yson.String(cmp.Or(c.gpuRuntime, "crun")),
			"privileged_seccomp_profile": yson.String(path.Join(c.Dir(), crioSeccompFile)),
			"runtimes":                   runtimes,
		},
	}
	setString(crio, "root", c.root)
	if c.MonitoringPort != 0 {
		crio["metrics"] = yson.Map{"enable_metrics": yson.Bool(true), "metrics_host": yson.String(""), "metrics_port": yson.Int(c.MonitoringPort)}
	}
	return yson.Map{"crio": crio}
}
