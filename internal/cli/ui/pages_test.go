package ui

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestMarkupStaysText(t *testing.T) {
	const markup, escaped = `"><img src=x>`, "&#34;&gt;&lt;img src=x&gt;"
	labels := map[string]string{markup: markup}
	w := runner("eu-1")
	w.Labels, w.Health = labels, view.Health{State: markup, Message: markup}
	w.Clusters[0].Problems = []v1alpha1.Problem{{Reason: markup, Message: markup, Pod: markup}}
	source := sourceOf(t, labels, w)
	source.pods = func(string) (*view.Pods, error) {
		return &view.Pods{Pods: []view.Pod{{Name: markup, Status: markup, Message: markup}}}, nil
	}
	page, value := start(t, source), url.QueryEscape(markup)
	for _, path := range []string{
		"", "workloads?cluster-label=" + value + "&workload-label=" + value, "workloads?search=" + value, "clusters", "cluster?name=eu-1",
		"workload?" + ci, "pods?" + ci, "logs?on=eu-1&pod=" + value + "&" + ci,
	} {
		if body := get(t, page+path, escaped); strings.Contains(body, "<img src=x") {
			t.Errorf("%q has the markup:\n%s", path, body)
		}
	}
}

func TestOnlyTheListOfPodsAsksClustersAndOnlyAFew(t *testing.T) {
	w := runner("a", "b", "c", "d", "e")
	w.Clusters[4].State = v1alpha1.ShareFailing
	w.Clusters[4].Problems = []v1alpha1.Problem{{Reason: "OOMKilled", Pod: "ci-named"}}
	source := sourceOf(t, nil, w)
	var mu sync.Mutex
	var asked []string
	source.pods = func(on string) (*view.Pods, error) {
		mu.Lock()
		defer mu.Unlock()
		if asked = append(asked, on); on == "e" {
			return &view.Pods{Failures: []view.QueryFailure{{Cluster: on, Reason: "NotEnabled", Message: "Join it with --logs."}}}, nil
		}
		return &view.Pods{Pods: []view.Pod{{Cluster: on, Name: "ci-on-" + on}}}, nil
	}
	page := start(t, source)
	for _, c := range []struct {
		path, asks string
		shows      []string
	}{
		{path: "workload?" + ci},
		{path: "pods?" + ci, asks: "a b e", shows: []string{"pod=ci-on-a", "NotEnabled: Join it with --logs.", "ci-named"}},
		{path: "pods?on=d&" + ci, asks: "d", shows: []string{"pod=ci-on-d"}},
	} {
		body := get(t, page+c.path, c.shows...)
		mu.Lock()
		slices.Sort(asked)
		if got := strings.Join(asked, " "); got != c.asks || strings.Contains(body, "pod=ci-named") {
			t.Errorf("%s asked %q, want %q, and no link to a log that can't be read:\n%s", c.path, got, c.asks, body)
		}
		asked = nil
		mu.Unlock()
	}
}

func TestAPageStaysSmallInALargeFleet(t *testing.T) {
	var clusters []string
	for i := range v1alpha1.MaxClusterRows {
		clusters = append(clusters, fmt.Sprint("cluster-", i))
	}
	workloads := []view.Workload{runner(clusters...)}
	for i := range 2000 {
		w := runner("cluster-0")
		w.Name, w.Health = fmt.Sprint("app-", i), view.Health{State: v1alpha1.ReasonFailing, Message: fmt.Sprint("Cause ", i%100)}
		workloads = append(workloads, w)
	}
	page := start(t, sourceOf(t, nil, workloads...))
	get(t, page, `and <a href="workloads">17 more</a>`)
	for path, shows := range map[string]string{
		"":                       "1–5 of 100 problems",
		"workloads?page=999":     "2001–2001 of 2001 workloads",
		"workloads?columns=-1":   "1–16 of 256 columns",
		"clusters?page=2":        "51–100 of 256 clusters",
		"cluster?name=cluster-0": "1–50 of 2001 workloads",
		"workload?" + ci:         "1–10 of 256 clusters",
	} {
		if body := get(t, page+path, shows); len(body) > 100<<10 {
			t.Errorf("%q has %d bytes", path, len(body))
		}
	}
}

func TestANoteDoesNotRepeatItsTitle(t *testing.T) {
	source := sourceOf(t, nil, runner("eu-1"))
	source.snapshot.Fleet.Clusters[0].Taints = []clusterv1.Taint{{Key: v1alpha1.TaintDrain}}
	get(t, start(t, source), ">Drained</span>", "<p>Replicas move off")
}

func TestHeadline(t *testing.T) {
	failing := view.Note{State: v1alpha1.ReasonFailing, Workloads: []view.Workload{runner()}}
	silent := view.Note{State: v1alpha1.ReasonSilent, Clusters: []view.Cluster{{Name: "eu-1"}}}
	for want, c := range map[string]struct {
		totals   view.Totals
		problems []view.Note
	}{
		"No workloads to show":                        {},
		"Every workload is ready":                     {totals: view.Totals{Workloads: 2, ReadyWorkloads: 2}},
		"Nothing is failing. Waiting for 2 workloads": {totals: view.Totals{Workloads: 3, ReadyWorkloads: 1}},
		"1 workload needs attention":                  {problems: []view.Note{failing, failing}},
		"1 workload and 1 cluster need attention":     {problems: []view.Note{failing, silent}},
	} {
		if got, _ := headline(c.totals, c.problems); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARevisionShowsItsLatestRollout(t *testing.T) {
	source := sourceOf(t, nil, runner("eu-1"))
	source.history = &view.History{Revisions: []view.Revision{
		{ID: "aaaa"}, {ID: "bbbb", Rollouts: engine.RolloutRecords{{ChangeCause: "earlier"}, {ChangeCause: "Fix <b>", Started: metav1.NewTime(time.Now().Add(-5 * time.Hour))}}},
	}}
	get(t, start(t, source)+"workload?"+ci, "Fix &lt;b&gt;", "applied 5h ago")
}

func TestAMoveIsNoRolloutButAnUndoIs(t *testing.T) {
	for name, c := range map[string]struct {
		share   v1alpha1.ClusterShare
		rollout bool
	}{
		"a new replica isn't ready": {share: v1alpha1.ClusterShare{Revision: "good", ReadyReplicas: 2, UpdatedReplicas: 3}},
		"an undo hasn't reached it": {v1alpha1.ClusterShare{Revision: "bad"}, true},
		"an undo replaces its pods": {v1alpha1.ClusterShare{Revision: "good", ReadyReplicas: 3, UpdatedReplicas: 1}, true},
	} {
		w := runner("eu-1")
		c.share.Name, c.share.Replicas, c.share.State = "eu-1", 3, v1alpha1.ShareProgressing
		w.Clusters[0].ClusterShare, w.Revision, w.Health = c.share, "good", view.Health{State: v1alpha1.ReasonProgressing}
		w.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutProgressing, LastGoodRevision: "good", Stages: []v1alpha1.StageStatus{{Name: "canary"}}}
		body := get(t, start(t, sourceOf(t, nil, w))+"workload?"+ci)
		if strings.Contains(body, "Stage canary") != c.rollout || strings.Contains(body, "No change is being rolled out") == c.rollout {
			t.Errorf("%s:\n%s", name, body)
		}
	}
}

func TestAFailingShareSaysIfItsReadyPodsAreEarlierOnes(t *testing.T) {
	for name, c := range map[string]struct {
		kind           string
		ready, updated int32
		earlier        bool
	}{
		"a new pod crashes":             {"Runner", 3, 1, true},
		"a quota refuses a pod":         {"Runner", 2, 2, false},
		"watched pods have no revision": {view.BundleStateKind.Name, 2, 0, false},
	} {
		w := runner("eu-1")
		w.Kind = c.kind
		w.Clusters[0].ClusterShare = v1alpha1.ClusterShare{Name: "eu-1", State: v1alpha1.ShareFailing, Replicas: 3, ReadyReplicas: c.ready, UpdatedReplicas: c.updated}
		page := start(t, sourceOf(t, nil, w))
		for path, remark := range map[string]string{"": "Earlier pods still run", "workload?namespace=team&name=ci&kind=" + c.kind: "Pods of an earlier revision"} {
			if strings.Contains(get(t, page+path), remark) != c.earlier {
				t.Errorf("%s: %q should say %q: %t", name, path, remark, c.earlier)
			}
		}
	}
}
