package workloads

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

func TestAPackedWorkloadReadsAsBefore(t *testing.T) {
	kind, _ := kinds.Named("Runner")
	for name, spec := range map[string]string{
		"valid":          `{"image": "<a&b>", "replicas": 2147483647, "placement": {"ocmPlacement": "p"}}`,
		"a bad quantity": `{"image": "a", "resources": {"requests": {"cpu": "1e99999"}}, "placement": {"ocmPlacement": "p"}}`,
	} {
		w := &unstructured.Unstructured{}
		err := w.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "flotilla.dev/v1alpha1", "kind": "Runner", "metadata": {"name": "w"}, "spec": %s,
			"status": {"observedGeneration": 9007199254740993, "readyReplicas": 2, "conditions": [{"type": "Ready", "reason": "Failing"}]}}`, spec))
		if err != nil {
			t.Fatal(err)
		}
		want, wantErr := kind.Decode(w.DeepCopy())
		for range 2 {
			if _, err := Pack(w); err != nil {
				t.Fatal(err)
			}
		}
		got, err := Decode(kind, w.DeepCopy())
		if diff := cmp.Diff(want, got); diff != "" || fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Errorf("%s: got %v, want %v\n%s", name, err, wantErr, diff)
		}
		if s := StatusOf(w); s.ReadyReplicas != 2 || s.ObservedGeneration != 9007199254740993 || s.Reason("Ready") != "Failing" || s.Reason("Placed") != "" {
			t.Errorf("%s: the status is %+v", name, s)
		}
		if diff := cmp.Diff([]string{"Placement/p", "Placement/"}, indexKeys(kind, w)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

// The sample is a Runner as an API server returned it.
func TestAWatchedWorkloadIsCachedAsAListedOneIs(t *testing.T) {
	data, err := os.ReadFile("testdata/runner.json")
	listed := &unstructured.Unstructured{}
	if err := errors.Join(err, listed.UnmarshalJSON(data)); err != nil {
		t.Fatal(err)
	}
	watched, err := ReadPacked(jsontext.NewDecoder(bytes.NewReader(data)))
	if err != nil {
		t.Fatal(err)
	}
	kind, _ := kinds.Named("Runner")
	var decoded []v1alpha1.Workload
	for _, in := range []any{listed, watched} {
		packed, err := Pack(in)
		u, _ := packed.(*unstructured.Unstructured)
		w, decodeErr := Decode(kind, u)
		if err := errors.Join(err, decodeErr); err != nil || w.GetUID() == "" || w.FleetStatus().Revision == "" {
			t.Fatalf("got %v and %v", w, err)
		}
		decoded = append(decoded, w)
	}
	if diff := cmp.Diff(decoded[0], decoded[1]); diff != "" {
		t.Errorf("(-listed +watched):\n%s", diff)
	}
}
