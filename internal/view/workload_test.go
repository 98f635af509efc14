package view_test

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestWorkloadHealth(t *testing.T) {
	const deleted = `deletionTimestamp: "2026-03-01T00:00:00Z"`
	for name, c := range map[string]struct {
		object, state  string
		ready, stalled bool
	}{
		"no status yet":        {object: `{}`, state: "Pending"},
		"ready":                {object: `{status: {conditions: [` + ready + `]}}`, state: "Ready", ready: true},
		"failing":              {object: `{status: {conditions: [` + failing + `]}}`, state: "Failing"},
		"stalled":              {object: `{status: {conditions: [` + stalled + `]}}`, state: "MissingInput", stalled: true},
		"ready, then edited":   {object: `{metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [` + ready + `]}}`, state: "Pending"},
		"stalled, then edited": {object: `{metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [` + stalled + `]}}`, state: "Pending"},
		"ready, then deleted":  {object: `{metadata: {` + deleted + `}, status: {conditions: [` + ready + `]}}`, state: "Removing"},
		"undecodable status":   {object: `{unreadable: bad time}`, state: "Unreadable"},
	} {
		t.Run(name, func(t *testing.T) {
			if w := runner(t, c.object); w.State != c.state || w.Ready != c.ready || w.Stalled != c.stalled {
				t.Errorf("got state %s, ready %t, stalled %t, want %+v", w.State, w.Ready, w.Stalled, c)
			}
		})
	}
}

func TestBundleStateGroupsPodsAndProblemsByCluster(t *testing.T) {
	w := view.NewBundleState(decode[view.Object[v1alpha1.ResourceBundleStateStatus]](t, `status:
  clusters: [{name: eu-1, podCount: 2, readyPodCount: 1}, {name: us-1}]
  podStatuses: [{cluster: eu-1, name: a}, {cluster: unlisted, name: b}]
  problems: [{cluster: us-1, reason: OOMKilled}]`))
	expectEqual(t, w.Clusters, []view.Share{
		{ClusterShare: v1alpha1.ClusterShare{Name: "eu-1", Replicas: 2, ReadyReplicas: 1}, Pods: []v1alpha1.PodSummary{{Name: "a"}}},
		{ClusterShare: v1alpha1.ClusterShare{Name: "us-1"}, Problems: []v1alpha1.Problem{{Reason: "OOMKilled"}}},
	})
}

func TestOverviewCheck(t *testing.T) {
	in := func(kind, name, state string) view.Workload {
		return view.Workload{WorkloadReference: ref(kind, "team", name), Health: view.Health{State: state, Ready: state == view.StateReady}}
	}
	healthy := []view.Workload{in("Runner", "a", "Ready")}
	for name, c := range map[string]struct {
		workloads           []view.Workload
		forbidden, unserved []string
		err                 string
	}{
		"all ready":        {workloads: healthy},
		"empty":            {err: "no workload to check"},
		"a forbidden kind": {workloads: healthy, forbidden: []string{"workerpools"}, err: "can't tell whether all is ready. You may not list workerpools"},
		"an unserved kind": {workloads: healthy, unserved: []string{"workerpools"}, err: "doesn't serve workerpools"},
		"most urgent first": {
			workloads: []view.Workload{in("Runner", "a", "Progressing"), in("ResourceBundleState", "b", "Failing"), in("Runner", "c", "Failing")},
			err:       "not ready: runner/c, resourcebundlestate/b, runner/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectError(t, view.NewOverview(view.Scope{Namespace: "team"}, c.workloads, c.forbidden, c.unserved).Check(), c.err)
		})
	}
}

func TestDetailUsesOnlyCurrentReports(t *testing.T) {
	for name, c := range map[string]struct {
		state, cluster, unreadable string
		pods, warnings             int
	}{
		"a live cluster":          {state: "Ready", cluster: "eu-1", pods: 1},
		"a Silent cluster":        {state: "Silent", cluster: "eu-1"},
		"a cluster with no share": {state: "Ready", cluster: "us-1"},
		"an undecodable report":   {state: "Ready", cluster: "eu-1", unreadable: "bad time", warnings: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := runner(t, `{status: {clusters: [{name: eu-1, state: `+c.state+`}]}}`)
			bundle := decode[view.Object[v1alpha1.BundleStatus]](t, `{status: {podStatuses: [{name: ci-0}]}}`)
			bundle.Namespace, bundle.Unreadable = names.ClusterNamespace(c.cluster), c.unreadable
			d := view.NewDetail(w, []view.Object[v1alpha1.BundleStatus]{bundle})
			if len(d.Clusters[0].Pods) != c.pods || len(d.Warnings) != c.warnings {
				t.Errorf("got pods %v and warnings %q", d.Clusters[0].Pods, d.Warnings)
			}
			if len(w.Clusters[0].Pods) > 0 {
				t.Error("NewDetail modified its argument")
			}
		})
	}
}
