// Package dist tests the plugin as users get it, away from the checkout.
package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs commands in a folder, with more environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (s shell) expect(want, program string, args ...string) {
	s.t.Helper()
	if out := s.run(program, args...); !strings.Contains(out, want) {
		s.t.Fatalf("no %q in the output of %v:\n%s", want, args, out)
	}
}

func inCheckout(t *testing.T) shell {
	t.Helper()
	root, err := binaries.Root()
	must(t, err)
	return shell{t: t, dir: root}
}

// installAndJoin makes a fleet of two empty clusters, with kubectl and a PATH that holds only the folder bin.
// Their pods are simulated, so the hub and the agent in the folder servers run beside them.
func installAndJoin(t *testing.T, bin, servers, version string) {
	t.Helper()
	tools, err := binaries.EnsureTools(t.Context(), nil)
	must(t, err)
	hub, spoke := startClusters(t)
	home := t.TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	must(t, controlplane.WriteKubeconfig(kubeconfig, controlplane.Context{Name: "hub", Config: hub.Config}, controlplane.Context{Name: "eu-1", Config: spoke.Config}))
	user := shell{t, home, []string{"PATH=" + bin, "HOME=" + home, "KUBECONFIG=" + kubeconfig}}

	user.expect(version, tools.Kubectl, "flotilla", "version", "--client")
	user.expect("The hub is running", tools.Kubectl, "flotilla", "install")
	user.expect("/flotilla:"+version, tools.Kubectl, "get", "deployments", "--namespace", names.HubNamespace, "--output=wide")
	serve(t, hub, names.HubNamespace, filepath.Join(servers, names.Hub))

	join := []string{"flotilla", "join", "eu-1", "--spoke-context", "eu-1"}
	user.run(tools.Kubectl, append(join, "--wait=false")...)
	serve(t, spoke, names.AgentNamespace, filepath.Join(servers, names.Agent))
	user.expect("eu-1 is Ready", tools.Kubectl, join...)
}

func startClusters(t *testing.T) (hub, spoke *controlplane.Cluster) {
	t.Helper()
	var (
		clusters [2]*controlplane.Cluster
		group    errgroup.Group
	)
	for i := range clusters {
		group.Go(func() (err error) {
			if clusters[i], err = controlplane.Start(t.Context(), controlplane.Options{Nodes: 1}); err == nil {
				t.Cleanup(func() { must(t, clusters[i].Stop()) })
			}
			return err
		})
	}
	must(t, group.Wait())
	return clusters[0], clusters[1]
}

// serve runs a program as the service account of its name.
func serve(t *testing.T, cluster *controlplane.Cluster, namespace, program string) {
	t.Helper()
	name, dir := filepath.Base(program), t.TempDir()
	config, err := cluster.ServiceAccountConfig(t.Context(), namespace, name)
	must(t, err)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, controlplane.WriteKubeconfig(kubeconfig, controlplane.Context{Name: name, Namespace: namespace, Config: config}))
	running, err := process.Start(process.Spec{
		Name: name, Path: program, Log: filepath.Join(dir, "log"),
		Args: []string{"--kubeconfig=" + kubeconfig, "--health-address=0", "--leader-elect=false"},
	})
	must(t, err)
	t.Cleanup(func() {
		running.Kill()
		must(t, running.Err())
	})
}
