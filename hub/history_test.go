package hub

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

func (w testWorkload) annotate(key, value string) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
	must(w.T, w.admin.Patch(w.ctx, w.object(), client.RawPatch(types.MergePatchType, patch)))
}

// awaitHistory waits for one line for each revision, with its times in minutes since start.
func (w testWorkload) awaitHistory(start time.Time, want ...string) {
	w.Helper()
	w.eventually("the history is recorded", func() error {
		runner, list := w.object(), &appsv1.ControllerRevisionList{}
		err := errors.Join(w.get(runner), w.admin.List(w.ctx, list, client.InNamespace(w.namespace)))
		var revisions []string
		for _, stored := range engine.HistoryOf(runner, list.Items) {
			var entries []string
			for _, r := range engine.RolloutsOf(&stored) {
				entries = append(entries, fmt.Sprintf("%.0fm %s", r.Started.Sub(start).Minutes(), r.ChangeCause))
				for _, a := range r.Approvals {
					entries = append(entries, fmt.Sprintf("%.0fm approved %s", a.Time.Sub(start).Minutes(), a.Stage))
				}
				for _, back := range r.Rollbacks {
					entries = append(entries, fmt.Sprintf("%.0fm failed on %s and back to %s", back.Time.Sub(start).Minutes(), back.Cluster, back.ToRevision))
					if back.Retried != nil {
						entries = append(entries, fmt.Sprintf("%.0fm retried", back.Retried.Sub(start).Minutes()))
					}
				}
			}
			revisions = append(revisions, strings.Join(entries, ", "))
		}
		return errors.Join(err, equal(strings.Join(revisions, "; "), strings.Join(want, "; ")))
	})
}

func TestTheHistoryHasEachCauseApprovalAndReturn(t *testing.T) {
	e := newEnv(t)
	start := e.clock.Now()
	a := e.join("a", neverSilent)
	// The last stage has no cluster, so its approval and the end of the rollout are one step.
	w := e.deploy(fmt.Sprintf(`image: v1, replicas: 1,
		rollout: {stages: [{name: first, clusterNames: [%s]}, {name: last, clusterNames: [none], requireApproval: true}]}`, a.name), a)
	w.annotate(v1alpha1.AnnotationChangeCause, "install")
	w.awaitHistory(start, "0m install")

	e.clock.Step(time.Minute)
	w.edit("image: v2")
	w.annotate(v1alpha1.AnnotationChangeCause, "upgrade")
	w.eventually("a is updated", func() error { return equal(w.bundle(a).Spec.Revision, w.status().Revision) })
	w.report(a, ready)
	w.awaitHistory(start, "0m install", "1m upgrade")

	e.clock.Step(time.Minute)
	w.annotate(v1alpha1.AnnotationApprove, w.status().Revision+"/last")
	w.awaitHistory(start, "0m install", "1m upgrade, 2m approved last")

	e.stopHub()
	e.startHub()
	e.clock.Step(time.Minute)
	w.edit("image: v1")
	w.annotate(v1alpha1.AnnotationChangeCause, "revert")
	w.awaitHistory(start, "1m upgrade, 2m approved last", "0m install, 3m revert")
}

func TestTheHistoryHasEachRollbackOnce(t *testing.T) {
	e := newEnv(t)
	start := e.clock.Now()
	a := e.join("a", neverSilent)
	w := e.deploy("image: v1, replicas: 1, rollout: {onFailure: Rollback, progressDeadlineSeconds: 60}", a)
	rollback := "m failed on " + a.name + " and back to " + w.status().Revision
	fail := func() {
		t.Helper()
		w.report(a, func(*v1alpha1.BundleStatus) {})
		w.reconcileNow()
		e.clock.Step(2 * time.Minute)
		w.awaitReason(v1alpha1.ConditionStalled, v1alpha1.ReasonRolledBack)
		w.report(a, ready)
	}
	w.edit("image: v2")
	fail()
	w.awaitHistory(start, "0m ", "0m , 2"+rollback)

	e.stopHub()
	e.startHub()
	e.clock.Step(time.Minute)
	w.edit("rollout: {paused: true}")
	w.edit("rollout: {paused: false}")
	fail()
	w.awaitHistory(start, "0m ", "0m , 2"+rollback+", 3m retried, 5"+rollback)
}

// awaitEvents waits until the cluster has had exactly those events, and returns their notes.
func (c *testCluster) awaitEvents(reasons ...string) (notes string) {
	c.Helper()
	c.eventually("the events are recorded", func() error {
		var list corev1.EventList
		err := c.admin.List(c.ctx, &list, client.MatchingFields{"involvedObject.name": c.name})
		slices.SortFunc(list.Items, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
		var got []string
		notes = ""
		for _, event := range list.Items {
			got, notes = append(got, event.Reason), notes+event.Message
		}
		return errors.Join(err, equal(strings.Join(got, " "), strings.Join(reasons, " ")))
	})
	return notes
}

func TestAClusterHasOneEventForEachChangeAcrossARestart(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", heartbeat)
	w := e.deploy("image: v1, replicas: 1", a)
	var want []string
	expect := func(reasons ...string) string {
		t.Helper()
		want = append(want, reasons...)
		return a.awaitEvents(want...)
	}
	expect("Heartbeat")

	const cordon, drain = "{key: flotilla.dev/cordon, effect: NoSelectIfNew}", "{key: flotilla.dev/drain, effect: NoSelect}"
	e.patchSpec(a.object(), "taints: ["+cordon+"]")
	expect("Cordoned")
	e.patchSpec(a.object(), "taints: ["+drain+"]")
	expect("Uncordoned", "Draining")

	e.stopHub()
	e.startHub()
	a.reconcileNow()
	w.edit("replicas: 0")
	w.report(a, func(s *v1alpha1.BundleStatus) { s.Removed = true })
	expect("Drained")

	e.retryUntil("a is Silent", func() error {
		e.clock.Step(time.Second)
		return a.isSilent()
	})
	expect("Silent")
	e.clock.Step(5 * time.Minute)
	a.sendHeartbeat()
	if notes := expect("Heartbeat"); !strings.Contains(notes, "back, after being Silent for 5m") {
		t.Errorf("no event says that the cluster is back: %s", notes)
	}
}
