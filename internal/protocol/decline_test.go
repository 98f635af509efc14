package protocol

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestDecline(t *testing.T) {
	type status = v1alpha1.BundleStatus
	b := &v1alpha1.Bundle{Spec: v1alpha1.BundleSpec{MinProtocol: v1alpha1.Protocol + 1, Rendered: v1alpha1.Rendered{Revision: "new"}}}
	for name, c := range map[string]struct {
		runs, want status
		problems   int
	}{
		"nothing": {status{}, status{Revision: "new"}, 1},
		"the same revision": {
			status{Revision: "new", Ready: true, ReadyReplicas: 2, UpdatedReplicas: 2}, status{Revision: "new", ReadyReplicas: 2, UpdatedReplicas: 2}, 1,
		},
		"an earlier revision":     {status{Revision: "old", Ready: true, ReadyReplicas: 2, UpdatedReplicas: 2}, status{Revision: "new", ReadyReplicas: 2}, 1},
		"an earlier removal":      {status{Revision: "new", Removed: true}, status{Revision: "new"}, 1},
		"a full list of problems": {status{Problems: make([]v1alpha1.Problem, v1alpha1.MaxSummaries)}, status{Revision: "new"}, v1alpha1.MaxSummaries},
	} {
		got := Decline(b, v1alpha1.Protocol, c.runs)
		if diff := cmp.Diff(c.want, got, cmpopts.IgnoreFields(status{}, "Problems")); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if len(got.Problems) != c.problems || got.Problems[0].Reason != v1alpha1.ProblemAgentTooOld {
			t.Errorf("%s: problems %+v", name, got.Problems)
		}
	}
}
