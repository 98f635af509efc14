package ui

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestThePageAdmitsThatAStatusListsOnlySomeClusters(t *testing.T) {
	var clusters []string
	for i := range v1alpha1.MaxClusterRows + 1 {
		clusters = append(clusters, fmt.Sprint("cluster-", i))
	}
	source := sourceOf(t, nil, runner(clusters...))
	w := &source.snapshot.Overview.Workloads[0]
	w.Clusters = w.Clusters[1:]
	source.snapshot.Cluster("cluster-0").Labels = map[string]string{"tier": "gold"}
	page := start(t, source)
	if body := get(t, page+"cluster?name=cluster-0", "team/runner/ci may run on cluster-0"); strings.Contains(body, "No workload") {
		t.Errorf("the page calls the cluster empty:\n%s", body)
	}
	get(t, page+"workloads?selector=tier", "Its cells cover only 256 clusters")
	get(t, page+"clusters", "leave out some replicas of 1 workload")
}

func TestADrainIsCalledDoneOnlyWhenItIs(t *testing.T) {
	const done = "No workload is left"
	var unobserved v1alpha1.RemoteCluster
	unobserved.Name, unobserved.Generation, unobserved.Spec.Taints = "eu-1", 2, []clusterv1.Taint{{Key: v1alpha1.TaintDrain}}
	elsewhere := view.RemainingShare{WorkloadReference: v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "shop", Name: "checkout"}}
	for name, c := range map[string]struct {
		drain view.Drain
		shows string
	}{
		"done":                           {shows: done},
		"read before the taint was seen": {drain: view.Drain{Uncordoned: []string{"eu-1"}}},
		"the hub hasn't acted": {
			*view.NewDrain([]view.DrainingCluster{{RemoteCluster: &unobserved}}, &view.Overview{}, unobserved.CreationTimestamp.Time), "acted on the drain yet",
		},
		"another namespace remains": {view.Drain{Shares: []view.RemainingShare{elsewhere}}, "Still here from other namespaces: 1 workload"},
	} {
		t.Run(name, func(t *testing.T) {
			source := sourceOf(t, nil, runner("eu-1"))
			source.drain, source.snapshot.Overview.Scope = c.drain, view.Scope{Namespace: "team"}
			source.snapshot.Fleet.Clusters[0].Taints = unobserved.Spec.Taints
			body := get(t, start(t, source)+"cluster?name=eu-1", c.shows)
			if strings.Contains(body, done) != (c.shows == done) || strings.Contains(body, elsewhere.Name) {
				t.Errorf("got:\n%s", body)
			}
		})
	}
}

func TestPodsAreAskedForAgainAfterAFailureThatPasses(t *testing.T) {
	failure := func(reason string) *view.Pods { return &view.Pods{Failures: []view.QueryFailure{{Reason: reason}}} }
	for name, c := range map[string]struct {
		hubErr, err error
		pods        *view.Pods
		again       bool
	}{
		"an answer":             {pods: &view.Pods{}},
		"no right":              {err: apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))},
		"not enabled":           {pods: failure(v1alpha1.QueryNotEnabled)},
		"the hub can't be read": {hubErr: errors.New("refused"), again: true},
		"a broken connection":   {err: errors.New("refused"), again: true},
		"a timeout":             {pods: failure(v1alpha1.QueryTimeout), again: true},
	} {
		source := sourceOf(t, nil, runner("eu-1"))
		source.snapshot.Err, source.pods = c.hubErr, func(string) (*view.Pods, error) { return c.pods, c.err }
		if got := strings.Contains(get(t, start(t, source)+"pods?"+ci), "data-ask-again"); got != c.again {
			t.Errorf("%s: asks again: %t", name, got)
		}
	}
}

func TestPodsAreAskedForAgainWhenTheirProblemChanges(t *testing.T) {
	keys := map[string]bool{}
	for _, problem := range []v1alpha1.Problem{
		{Reason: "ImagePullBackOff", Pod: "a", Count: 1}, {Reason: "CrashLoopBackOff", Pod: "a", Count: 1},
		{Reason: "CrashLoopBackOff", Pod: "b", Count: 1}, {Reason: "CrashLoopBackOff", Pod: "b", Count: 2},
	} {
		w := runner("eu-1")
		w.Clusters[0].Problems = []v1alpha1.Problem{problem}
		key := podsKey(&w, "")
		if keys[key] {
			t.Errorf("%+v has the key of an earlier problem", problem)
		}
		keys[key] = true
	}
}
