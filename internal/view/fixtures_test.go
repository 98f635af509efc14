package view_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

var now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// decode builds an API object from YAML.
func decode[T any](t *testing.T, manifest string) (object T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

// runner builds the model of Runner team/ci from the YAML of its other fields.
func runner(t *testing.T, manifest string) view.Workload {
	t.Helper()
	object := decode[view.WorkloadObject](t, manifest)
	object.Namespace, object.Name = "team", "ci"
	return view.NewWorkload(view.Kind{Name: "Runner", Plural: "runners"}, object)
}

func ref(kind, namespace, name string) v1alpha1.WorkloadReference {
	return v1alpha1.WorkloadReference{Kind: kind, Namespace: namespace, Name: name}
}

func overviewOf(workloads ...view.Workload) *view.Overview {
	return view.NewOverview(view.Scope{All: true}, workloads, nil, nil)
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// expectError checks that err contains want. An empty want means no error.
func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want %q", err, want)
	}
}

// Conditions, for the YAML of a status.
const (
	ready    = `{type: Ready, status: "True", reason: Ready}`
	failing  = `{type: Ready, status: "False", reason: Failing, message: Crashing.}`
	frozen   = `{type: Placed, status: Unknown, reason: MissingInput}`
	stalled  = `{type: Ready, status: "False", reason: MissingInput, message: No Secret.}, {type: Stalled, status: "True"}`
	halted   = `{type: Ready, status: "False", reason: RolloutHalted}, {type: Stalled, status: "True"}`
	moving   = `{type: Placed, status: "False", reason: Moving, message: Keeping 2.}`
	unplaced = `{type: Placed, status: "False", reason: Unplaced, message: No cluster.}`
	live     = `{type: Ready, status: "True", reason: Heartbeat}`
	silent   = `{type: Ready, status: Unknown, reason: Silent}`
)
