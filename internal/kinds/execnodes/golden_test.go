package execnodes_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// upstream lists files of the YTsaurus operator's samples and recorded outputs, or skips the test.
func upstream(t *testing.T, pattern string) []string {
	t.Helper()
	dir := os.Getenv("FLOTILLA_UPSTREAM")
	if dir == "" {
		t.Skip("FLOTILLA_UPSTREAM names no folder of upstream samples")
	}
	paths, err := filepath.Glob(filepath.Join(dir, "ytsaurus", pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing in %s matches %s: %v", dir, pattern, err)
	}
	return paths
}

func readFile(t *testing.T, elements ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elements...))
	must(t, err)
	return string(data)
}

func readInput(t *testing.T, dir string) (fields, render.Context) {
	t.Helper()
	ctx := onCluster()
	var f fields
	for document := range strings.SplitSeq(readFile(t, dir, "input.yaml"), "\n---\n") {
		switch {
		case strings.Contains(document, "\nkind: RemoteYtsaurus\n"):
			yt := kindtest.Parse[v1alpha1.RemoteYtsaurus](t, document)
			ctx.Inputs.Ytsaurus[yt.Name] = yt.Spec
		case strings.Contains(document, "\nkind: ConfigMap\n"):
			m := kindtest.Parse[corev1.ConfigMap](t, document)
			ctx.Inputs.ConfigMaps = map[string]map[string]string{m.Name: m.Data}
		default:
			w := kindtest.Parse[v1alpha1.RemoteExecNodes](t, document)
			ctx.Workload.Namespace, ctx.Workload.Name, f = w.Namespace, w.Name, w.Spec.RemoteExecNodesFields
		}
	}
	return f, ctx
}

func TestUpstreamGoldens(t *testing.T) {
	dirs := upstream(t, "golden/*")
	if len(dirs) != 24 {
		t.Errorf("found %d cases, want 24", len(dirs))
	}
	for _, dir := range dirs {
		name := filepath.Base(dir)
		t.Run(name, func(t *testing.T) {
			f, ctx := readInput(t, dir)
			local := !strings.HasSuffix(name, "-remote")
			if strings.HasPrefix(name, "objects-") {
				compareObjects(t, dir, renderIn(t, ctx, f), local)
				return
			}

			// These inputs are invalid, so skip the checks and build the config directly.
			file, config := nodeFile, ytconfig.Node(&f, ctx.Inputs.Ytsaurus[f.RemoteClusterSpec.Name])
			want := parseConfig(t, "expected.yson", readFile(t, dir, "expected.yson"))
			if strings.HasPrefix(name, "containerd-") {
				file, config = ytconfig.ContainerdFile, ytconfig.CRIOf(&f).Files()[ytconfig.ContainerdFile]
				dropEntities(want)
			} else {
				allowConfigDifferences(want, local)
			}
			text, err := ytconfig.Encode(file, config)
			must(t, err)
			if diff := cmp.Diff(want, parseConfig(t, file, text)); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			for _, path := range []string{"spec.coreImage", "spec.locations[1].path"} {
				if _, err := kindtest.Validated("RemoteExecNodes", f, ctx); err == nil || !strings.HasPrefix(err.Error(), path) {
					t.Errorf("Render gave %v, want an error in %s", err, path)
				}
				f.CoreImage = "image"
			}
		})
	}
}

func dropEntities(m yson.Map) {
	for key, v := range m {
		switch v := v.(type) {
		case yson.Entity:
			delete(m, key)
		case yson.Map:
			dropEntities(v)
		}
	}
}

// allowConfigDifferences edits the operator's recorded config, never Flotilla's.
func allowConfigDifferences(want yson.Map, local bool) {
	// The recording skipped the API server's defaults, which left this logger with a file that it can't have.
	if writer, ok := lookUp(want, "logging/writers/info-stderr").(yson.Map); ok {
		delete(writer, "file_name")
		delete(writer, "enable_compression")
		writer["format"] = yson.String("plain_text")
	}
	// Only nodes in the same cluster as their masters know these servers.
	for _, path := range []string{"cluster_connection", "exec_node/job_proxy/cluster_connection"} {
		if connection, ok := lookUp(want, path).(yson.Map); ok && local {
			connection["discovery_connection"] = yson.Map{"addresses": yson.List{}}
			delete(connection, "cypress_proxy")
		}
	}
}

func compareObjects(t *testing.T, dir string, got result, local bool) {
	files, err := filepath.Glob(filepath.Join(dir, "*-*.yaml"))
	must(t, err)
	if len(files) != len(got.Objects) {
		t.Errorf("rendered %d objects, want %d", len(got.Objects), len(files))
	}
	for _, file := range files {
		switch kind, _, _ := strings.Cut(filepath.Base(file), "-"); kind {
		case "configmap":
			want := kindtest.Parse[*corev1.ConfigMap](t, readFile(t, file))
			compareConfigMap(t, want, got, local)
		case "service":
			want := kindtest.Parse[*corev1.Service](t, readFile(t, file))
			want.Spec.Selector = withOurLabels(want.Spec.Selector, got)
			for i := range want.Spec.Ports {
				want.Spec.Ports[i].Protocol = corev1.ProtocolTCP // The API server's default.
			}
			compareObject(t, want, got.service(want.Spec.ClusterIP == corev1.ClusterIPNone), got)
		default:
			want := kindtest.Parse[*appsv1.StatefulSet](t, readFile(t, file))
			allowStatefulSetDifferences(want, got)
			compareObject(t, want, got.statefulSet(), got)
		}
	}
}

func compareConfigMap(t *testing.T, want *corev1.ConfigMap, got result, local bool) {
	var ours *corev1.ConfigMap
	for file, text := range want.Data {
		config := parseConfig(t, file, text)
		allowConfigDifferences(config, local)
		if diff := cmp.Diff(config, got.config(file)); diff != "" {
			t.Errorf("%s, -want +got:\n%s", file, diff)
		}
		ours = got.configMap(file)
		want.Data[file] = ours.Data[file]
	}
	compareObject(t, want, ours, got)
}

func allowStatefulSetDifferences(want *appsv1.StatefulSet, got result) {
	want.Spec.Replicas = nil // The agent sets it.
	want.Spec.ServiceName = got.service(true).Name
	want.Spec.Selector.MatchLabels = withOurLabels(want.Spec.Selector.MatchLabels, got)
	allowMetadataDifferences(&want.Spec.Template, got)
	pod := &want.Spec.Template.Spec
	for i, c := range pod.InitContainers {
		pod.InitContainers[i].Command = got.container(c.Name).Command // Not recorded.
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			containers[i].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
		}
	}
	fileIn := map[string]string{"config-template": nodeFile, "config-containerd": ytconfig.ContainerdFile, "config-crio": ytconfig.CrioFile}
	for _, v := range pod.Volumes {
		if file := fileIn[v.Name]; file != "" {
			v.ConfigMap.Name = got.configMap(file).Name
		}
	}
}

func withOurLabels(labels map[string]string, got result) map[string]string {
	return render.Merge(labels, map[string]string{v1alpha1.LabelKind: "RemoteExecNodes", v1alpha1.LabelName: got.Selector[v1alpha1.LabelName]})
}

func allowMetadataDifferences(want metav1.Object, got result) {
	want.SetLabels(render.Merge(withOurLabels(want.GetLabels(), got), map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}))
	for key := range want.GetAnnotations() {
		if strings.HasPrefix(key, "ytsaurus.tech/") {
			delete(want.GetAnnotations(), key)
		}
	}
}

func compareObject(t *testing.T, want, ours render.Object, got result) {
	t.Helper()
	allowMetadataDifferences(want, got)
	want.GetObjectKind().SetGroupVersionKind(ours.GetObjectKind().GroupVersionKind())
	want.SetName(ours.GetName())
	want.SetOwnerReferences(nil)
	want.SetResourceVersion("")
	want.SetGeneration(0)
	if diff := cmp.Diff(asYAML(t, want), asYAML(t, ours)); diff != "" {
		t.Errorf("%T, -want +got:\n%s", want, diff)
	}
}
