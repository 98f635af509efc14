package execnodes_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

// withProxy is onCluster with an httpProxy that has those fields too.
func withProxy(t *testing.T, more string) render.Context {
	t.Helper()
	ctx := onCluster()
	yt := ctx.Inputs.Ytsaurus["home"]
	yt.HTTPProxy = kindtest.Parse[*v1alpha1.YtsaurusHTTPProxy](t, `{url: "https://yt.example.com", tokenSecretName: yt, `+more+`}`)
	ctx.Inputs.Ytsaurus["home"] = yt
	return ctx
}

func TestOnlyTheSidecarHasTheTokenAndBothServersWaitForIt(t *testing.T) {
	r := renderIn(t, withProxy(t, "caConfigMapName: ca"), specWith(t, withCRI, `{initContainers: ["{name: first, image: i}"], sidecars: ["{name: beside, image: i}"]}`))
	*r.HubImage = "hub"
	c := r.container(sidecar.Container)
	if c.Image != "hub" || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways || len(c.Ports) > 0 || c.SecurityContext.Privileged != nil {
		t.Errorf("the sidecar is %s", asYAML(t, c))
	}
	if s := c.SecurityContext; s.RunAsUser != nil || !*s.RunAsNonRoot {
		t.Errorf("OpenShift chooses the user ID, and the sidecar asks for %s", asYAML(t, s))
	}
	kindtest.Equal(t, c.Args, `["--url=https://yt.example.com", --token-file=/yt_sidecar_token/token, --grace-period=4m0s, --heartbeat-period=30s, --ca-file=/yt_sidecar_ca/ca.crt]`)
	var withToken, withHook []string
	for _, c := range slices.Concat(r.pod().InitContainers, r.pod().Containers) {
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "yt-sidecar-token" }) {
			withToken = append(withToken, c.Name)
		}
		if c.Lifecycle != nil && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == sidecar.Dir }) {
			withHook = append(withHook, c.Name)
		}
	}
	kindtest.Equal(t, withToken, `[yt-sidecar]`)
	kindtest.Equal(t, withHook, `[ytserver, jobs]`)
	if r := renderIn(t, withProxy(t, "sidecarImage: mine"), specWith(t)); r.HubImage != nil || r.container(sidecar.Container).Image != "mine" {
		t.Error("the hub would replace the user's image")
	}
}

func TestTheGracePeriodFitsADrainUnlessItIsSet(t *testing.T) {
	for _, c := range []struct{ proxy, spec, grace, hookLimit string }{
		{"", "{}", "240", "181"},
		{"nodeHeartbeatSeconds: 60", "{}", "330", "271"},
		{"", "terminationGracePeriodSeconds: 40", "40", "31"},
		{"", "terminationGracePeriodSeconds: 0", "0", "1"},
	} {
		r := renderIn(t, withProxy(t, c.proxy), specWith(t, c.spec))
		hook := r.container("ytserver").Lifecycle.PreStop.Exec.Command
		kindtest.Equal(t, r.pod().TerminationGracePeriodSeconds, c.grace)
		kindtest.Equal(t, hook[len(hook)-1], `"`+c.hookLimit+`"`)
	}
}

func TestTheSidecarsNamesAreTaken(t *testing.T) {
	for _, spec := range []string{
		`sidecars: ["{name: yt-sidecar, image: i}"]`,
		`volumes: [{name: data}, {name: yt-sidecar-token}]`,
		`volumeMounts: [{name: data, mountPath: /yt}, {name: data, mountPath: /yt_sidecar}]`,
	} {
		renderWith(t, spec)
		if _, err := execnodes.Render(specWith(t, spec), withProxy(t, "")); err == nil {
			t.Errorf("%s is accepted beside the sidecar", spec)
		}
	}
}

// inDir prepares a rendered command to run with dir in place of the shared volume.
func inDir(t *testing.T, dir string, command []string) *exec.Cmd {
	t.Helper()
	command = slices.Clone(command)
	command[slices.Index(command, sidecar.Dir)] = dir
	return exec.CommandContext(t.Context(), command[0], command[1:]...)
}

func TestTheNodeStartsAfterTellingTheSidecarItsAddress(t *testing.T) {
	for patch, want := range map[string]string{
		"": "nodes-0.example:9029",
		`{rpc_port = 7u; address_resolver = {localhost_name_override = "{K8S_NODE_NAME}.$(id)"}}`: "machine-7.$(id):7",
	} {
		s, ctx := newSandbox(t, "echo nodes-0.example"), withProxy(t, "")
		s.write(sidecar.StopFile, "left by a reboot")
		ctx.Inputs.ConfigMaps = map[string]map[string]string{"patches": {nodeFile: patch}}
		env, command := kubeletView(renderIn(t, ctx, specWith(t, `{configOverrides: {name: patches}, entrypointWrapper: [echo, "a  b"]}`)).container("ytserver"))
		cmd := inDir(t, s.root, command)
		cmd.Env = []string{"PATH=" + filepath.Join(s.root, "bin") + ":" + os.Getenv("PATH"), "K8S_NODE_NAME=" + env["K8S_NODE_NAME"]}
		out, err := cmd.CombinedOutput()
		if err != nil || !strings.HasPrefix(string(out), "a  b /usr/bin/ytserver-node --config ") {
			t.Fatalf("%v: %s", err, out)
		}
		if got := readFile(t, filepath.Join(s.root, sidecar.NodeFile)) + readFile(t, filepath.Join(s.root, sidecar.StopFile)); got != want+"\n" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheHookWaitsForTheSidecarButNotForEver(t *testing.T) {
	for _, c := range []struct {
		grace, release, says string
		succeeds             bool
	}{
		{"240", sidecar.Drained + "\n", sidecar.Drained, true},
		{"240", "the proxy is down\n", "the proxy is down", false},
		{"0", "", "did not answer", false},
	} {
		dir := t.TempDir()
		cmd := inDir(t, dir, renderIn(t, withProxy(t, ""), specWith(t, "terminationGracePeriodSeconds: "+c.grace)).container("ytserver").Lifecycle.PreStop.Exec.Command)
		var out bytes.Buffer
		// No PATH, since the hook may use only built-ins.
		cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=/nowhere"}, &out, &out
		must(t, cmd.Start())
		must(t, wait.ExponentialBackoff(wait.Backoff{Duration: 20 * time.Millisecond, Steps: 3000}, func() (bool, error) {
			_, err := os.Stat(filepath.Join(dir, sidecar.StopFile))
			return err == nil, nil
		}))
		must(t, os.WriteFile(filepath.Join(dir, sidecar.ReleaseFile), []byte(c.release), 0o600))
		if err := cmd.Wait(); (err == nil) != c.succeeds || !strings.Contains(out.String(), c.says) || strings.Contains(out.String(), "not found") {
			t.Errorf("%+v: %v: %s", c, err, &out)
		}
	}
}
