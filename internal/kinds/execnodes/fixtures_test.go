package execnodes_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

type fields = v1alpha1.RemoteExecNodesFields

const (
	nodeFile = "ytserver-exec-node.yson"

	// minimal is the smallest spec that renders.
	minimal = `
remoteClusterSpec: {name: home}
coreImage: example.com/yt:1
locations:
- {locationType: ChunkCache, path: /yt/cache}
- {locationType: Slots, path: /yt/slots}
volumes: [{name: data, emptyDir: {}}]
volumeMounts: [{name: data, mountPath: /yt}]
`
	// withCRI adds containerd to the minimal spec.
	withCRI = `
jobEnvironment: {cri: {}}
locations:
- {locationType: ChunkCache, path: /yt/cache}
- {locationType: Slots, path: /yt/slots}
- {locationType: ImageCache, path: /yt/images}
`
	claimSpec = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 200Gi}}}`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// layered returns the minimal spec, with its top-level fields replaced by those in changes.
func layered(t *testing.T, changes ...string) map[string]json.RawMessage {
	t.Helper()
	all := map[string]json.RawMessage{}
	for _, layer := range append([]string{minimal}, changes...) {
		maps.Copy(all, kindtest.Parse[map[string]json.RawMessage](t, layer))
	}
	return all
}

func specWith(t *testing.T, changes ...string) fields {
	t.Helper()
	return kindtest.Parse[fields](t, asYAML(t, layered(t, changes...)))
}

func asYAML[T any](t *testing.T, v T) string {
	t.Helper()
	data, err := yaml.Marshal(v)
	must(t, err)
	return string(data)
}

// onCluster is the context of team/nodes on eu-1.
func onCluster() render.Context {
	ctx := kindtest.Context("RemoteExecNodes", "nodes")
	ctx.Cluster = render.Cluster{Name: "eu-1", Domain: "cluster.local"}
	ctx.Inputs.Ytsaurus = map[string]v1alpha1.RemoteYtsaurusSpec{"home": {CellTag: 1, HostAddresses: []v1alpha1.YtsaurusHost{"m"}}}
	return ctx
}

// result gives access to the parts of a rendering.
type result struct {
	render.Output
	t *testing.T
}

func renderIn(t *testing.T, ctx render.Context, f fields) result {
	t.Helper()
	out, err := execnodes.Render(f, ctx)
	must(t, err)
	return result{out, t}
}

func renderWith(t *testing.T, changes ...string) result {
	t.Helper()
	return renderIn(t, onCluster(), specWith(t, changes...))
}

func (r result) statefulSet() *appsv1.StatefulSet {
	return kindtest.Object[*appsv1.StatefulSet](r.t, r.Output)
}

func (r result) pod() corev1.PodSpec { return r.statefulSet().Spec.Template.Spec }

func (r result) container(name string) corev1.Container {
	r.t.Helper()
	for _, c := range slices.Concat(r.pod().InitContainers, r.pod().Containers) {
		if c.Name == name {
			return c
		}
	}
	r.t.Fatalf("no container %s", name)
	return corev1.Container{}
}

func (r result) service(headless bool) *corev1.Service {
	r.t.Helper()
	for _, o := range r.Objects {
		if s, ok := o.(*corev1.Service); ok && headless == (s.Spec.ClusterIP == corev1.ClusterIPNone) {
			return s
		}
	}
	r.t.Fatal("a Service is missing")
	return nil
}

func (r result) configMap(file string) *corev1.ConfigMap {
	r.t.Helper()
	for _, o := range r.Objects {
		if m, ok := o.(*corev1.ConfigMap); ok && m.Data[file] != "" {
			return m
		}
	}
	r.t.Fatalf("no ConfigMap contains %s", file)
	return nil
}

func (r result) config(file string) yson.Map {
	r.t.Helper()
	return parseConfig(r.t, file, r.configMap(file).Data[file])
}

// expect compares parts of a config, by path, with YSON texts. An empty text means that there is no such part.
func (r result) expect(file string, parts map[string]string) {
	r.t.Helper()
	config := r.config(file)
	for path, text := range parts {
		var want yson.Value
		if text != "" {
			var err error
			want, err = yson.Parse(text)
			must(r.t, err)
		}
		if diff := cmp.Diff(want, lookUp(config, path)); diff != "" {
			r.t.Errorf("%s in %s, -want +got:\n%s", path, file, diff)
		}
	}
}

// lookUp follows keys and indexes, joined by slashes. It returns nil if there is no such value.
func lookUp(v yson.Value, path string) yson.Value {
	for step := range strings.SplitSeq(path, "/") {
		list, _ := v.(yson.List)
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			v = list[i]
			continue
		}
		m, _ := v.(yson.Map)
		v = m[step]
	}
	return v
}

// parseConfig reads a file of any of the three formats as a YSON tree.
func parseConfig(t *testing.T, file, text string) yson.Map {
	t.Helper()
	var tree yson.Value
	var decoded any
	var err error
	switch {
	case strings.HasSuffix(file, ".yson"):
		tree, err = yson.Parse(text)
	case strings.HasSuffix(file, ".json"):
		err = json.Unmarshal([]byte(text), &decoded)
		tree = toYSON(decoded)
	default:
		err = toml.Unmarshal([]byte(text), &decoded)
		tree = toYSON(decoded)
	}
	config, ok := tree.(yson.Map)
	if err != nil || !ok {
		t.Fatalf("%s isn't a map: %v\n%s", file, err, text)
	}
	return config
}

func toYSON(v any) yson.Value {
	switch v := v.(type) {
	case map[string]any:
		m := yson.Map{}
		for key, value := range v {
			m[key] = toYSON(value)
		}
		return m
	case []any:
		list := yson.List{}
		for _, item := range v {
			list = append(list, toYSON(item))
		}
		return list
	case string:
		return yson.String(v)
	case int64:
		return yson.Int(v)
	case float64:
		return yson.Double(v)
	case bool:
		return yson.Bool(v)
	}
	return yson.String(fmt.Sprintf("unexpected %T", v))
}
