package execnodes_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// sandbox simulates a pod: its file system is a folder, and its hostname program is a script.
type sandbox struct {
	t    *testing.T
	root string
}

func newSandbox(t *testing.T, hostname string) sandbox {
	t.Helper()
	s := sandbox{t, t.TempDir()}
	s.write("bin/hostname", "#!/bin/sh\n"+hostname+"\n")
	must(t, os.Mkdir(filepath.Join(s.root, "config"), 0o700))
	return s
}

func (s sandbox) write(file, text string) {
	s.t.Helper()
	file = filepath.Join(s.root, file)
	must(s.t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(s.t, os.WriteFile(file, []byte(text), 0o700))
}

var (
	podFields = map[string]string{"metadata.name": "nodes-0", "metadata.namespace": "team", "spec.nodeName": "machine-7"}
	reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
)

// kubeletView returns a container's variables and command after the kubelet's expansion of $$ and $(NAME).
func kubeletView(c corev1.Container) (env map[string]string, command []string) {
	env = map[string]string{}
	expand := func(s string) string {
		return reference.ReplaceAllStringFunc(s, func(match string) string {
			if match == "$$" {
				return "$"
			}
			if value, ok := env[match[2:len(match)-1]]; ok {
				return value
			}
			return match
		})
	}
	for _, v := range c.Env {
		env[v.Name] = expand(v.Value)
		if v.ValueFrom != nil {
			env[v.Name] = podFields[v.ValueFrom.FieldRef.FieldPath]
		}
	}
	for _, word := range slices.Concat(c.Command, c.Args) {
		command = append(command, expand(word))
	}
	return env, command
}

// run runs a container's command, with the absolute paths among its arguments moved under the root.
func (s sandbox) run(c corev1.Container) (string, error) {
	env, command := kubeletView(c)
	for i, word := range command {
		if strings.HasPrefix(word, "/") {
			command[i] = s.root + word
		}
	}
	cmd := exec.CommandContext(s.t.Context(), command[0], command[1:]...)
	cmd.Dir = s.root
	cmd.Env = []string{"PATH=" + filepath.Join(s.root, "bin") + ":" + os.Getenv("PATH")}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// start runs the init containers, and returns the config that they leave for the server.
func (s sandbox) start(r result) yson.Map {
	s.t.Helper()
	s.write("config_template/"+nodeFile, r.configMap(nodeFile).Data[nodeFile])
	for _, c := range r.pod().InitContainers {
		if output, err := s.run(c); err != nil || output != "" {
			s.t.Fatalf("%s: %v\n%s", c.Name, err, output)
		}
	}
	command := r.container("ytserver").Command
	return parseConfig(s.t, nodeFile, readFile(s.t, s.root, command[len(command)-1]))
}

func (s sandbox) list(dir string) []string {
	s.t.Helper()
	entries, err := os.ReadDir(filepath.Join(s.root, dir))
	must(s.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

const workingHostname = `case $1 in -f) echo nodes-0.example.com ;; -s) echo short-0 ;; esac`

func TestInitContainersKeepSpecialTextAsText(t *testing.T) {
	f := specWith(t)
	f.Tags = specialTexts
	for _, odd := range specialTexts {
		f.Locations = append(f.Locations, v1alpha1.Location{LocationType: v1alpha1.LocationSlots, Path: "/yt/" + odd})
	}
	r, s := renderIn(t, onCluster(), f), newSandbox(t, workingHostname)
	s.start(r)
	config := s.start(r) // A pod that restarts finds its folders there.

	if diff := cmp.Diff(slices.Sorted(slices.Values(append([]string{"cache", "slots"}, specialTexts...))), s.list("yt")); diff != "" {
		t.Errorf("folders, -want +got:\n%s", diff)
	}
	if got := s.list("."); !slices.Equal(got, []string{"bin", "config", "config_template", "yt"}) {
		t.Errorf("some text ran as a command, and left %q", got)
	}
	want := yson.Merge(r.config(nodeFile), yson.Map{
		"solomon_exporter": yson.Map{"host": yson.String("short-0"), "instance_tags": yson.Map{"pod": yson.String("nodes-0")}},
		"cypress_annotations": yson.Map{
			"k8s_pod_name": yson.String("nodes-0"), "k8s_pod_namespace": yson.String("team"),
			"k8s_node_name": yson.String("machine-7"), "physical_host": yson.String("machine-7"),
		},
	})
	if diff := cmp.Diff(want, config); diff != "" {
		t.Errorf("config, -want +got:\n%s", diff)
	}
}

func TestPlaceholdersInUsersFields(t *testing.T) {
	s := newSandbox(t, workingHostname)
	config := s.start(renderWith(t, `
tags: ["{POD_FQDN},{POD_FQDN}", "{HOME}"]
locations: [{locationType: ChunkCache, path: "/yt/{K8S_POD_NAME}/cache"}, {locationType: Slots, path: "/yt/{K8S_POD_NAME}/slots"}]`))
	got := yson.List{lookUp(config, "tags/0"), lookUp(config, "tags/1"), lookUp(config, "data_node/cache_locations/0/path")}
	if diff := cmp.Diff(yson.Strings("nodes-0.example.com,nodes-0.example.com", "{HOME}", "/yt/nodes-0/cache"), got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if got := s.list("yt/nodes-0"); !slices.Equal(got, []string{"cache", "slots"}) {
		t.Errorf("made %q", got)
	}
}

func TestInitContainersReportFailures(t *testing.T) {
	s := newSandbox(t, `[ "$1" = -s ] || { echo no DNS >&2; exit 1; }`)
	r := renderWith(t)
	expectFailure := func(container, want string) {
		t.Helper()
		if output, err := s.run(r.container(container)); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s gave %v, %q; want a failure with %q", container, err, output, want)
		}
	}
	expectFailure("postprocess-config", nodeFile)

	s.start(r) // Nothing asks for the full name yet.
	s.write("config_template/"+nodeFile, `{rack = "{POD_FQDN}"}`)
	expectFailure("postprocess-config", "no DNS")

	must(t, os.Remove(filepath.Join(s.root, "yt/cache")))
	s.write("yt/cache", "a file in the way")
	expectFailure("prepare-locations", "yt/cache")
}

func TestTheKubeletLeavesTheSocketsPathAlone(t *testing.T) {
	const dir = "/yt/$(K8S_POD_NAME) $$"
	f := specWith(t, withCRI)
	f.Locations[2].Path = dir
	env, _ := kubeletView(renderIn(t, onCluster(), f).container("jobs"))
	if env["CONTAINERD_ADDRESS"] != dir+"/containerd.sock" || env["CONTAINER_RUNTIME_ENDPOINT"] != "unix://"+dir+"/containerd.sock" {
		t.Errorf("got %q", env)
	}
}
