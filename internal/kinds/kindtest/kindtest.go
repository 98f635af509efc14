package kindtest

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// ExecNodes is the smallest spec of a RemoteExecNodes that joins the RemoteYtsaurus "yt", as the inside
// of a YAML flow mapping.
const ExecNodes = `remoteClusterSpec: {name: yt}, coreImage: yt:1,
	volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}],
	volumeMounts: [{name: data, mountPath: /yt}],
	locations: [{locationType: ChunkCache, path: /yt/cache}, {locationType: Slots, path: /yt/slots}]`

// Context returns the rendering context of the workload team/name of that kind.
func Context(kind, name string) render.Context {
	return render.Context{Workload: v1alpha1.WorkloadReference{Kind: kind, Namespace: "team", Name: name}}
}

// Parse reads YAML as a T, and fails the test for a field that T lacks.
func Parse[T any](t *testing.T, source string) T {
	t.Helper()
	var v T
	if err := yaml.UnmarshalStrict([]byte(source), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

// Equal fails the test unless got is the T that the YAML in want describes.
func Equal[T any](t *testing.T, got T, want string) {
	t.Helper()
	if diff := cmp.Diff(show(t, Parse[T](t, want)), show(t, got)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func show[T any](t *testing.T, v T) string {
	t.Helper()
	data, err := yaml.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Object returns the one rendered object of type T.
func Object[T any](t *testing.T, out render.Output) T {
	t.Helper()
	var found []T
	for _, o := range out.Objects {
		if o, ok := o.(T); ok {
			found = append(found, o)
		}
	}
	if len(found) != 1 {
		t.Fatalf("rendered %d objects of type %T, want 1", len(found), *new(T))
	}
	return found[0]
}

// Render renders the fields that the YAML describes, and fails the test if it can't.
func Render[F any](t *testing.T, renderer func(F) (render.Output, error), fields string) render.Output {
	t.Helper()
	out, err := renderer(Parse[F](t, fields))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Validated renders fields as the hub does, through the registered kind, which first checks the CRD's rules.
func Validated[F any](kindName string, fields F, ctx render.Context) (render.Output, error) {
	kind, ok := kinds.Named(kindName)
	if !ok {
		return render.Output{}, fmt.Errorf("no kind is named %s", kindName)
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&fields)
	if err != nil {
		return render.Output{}, err
	}
	return kind.Render(object, ctx)
}
