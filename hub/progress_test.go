package hub

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestTheStatusMovesWhileALargePlanIsWritten(t *testing.T) {
	const batch = 64
	e := newEnv(t)
	var clusters []*testCluster
	for i := range batch + 1 {
		clusters = append(clusters, e.join(fmt.Sprintf("c%02d", i), neverSilent))
	}
	w := e.deploy("image: v1, replicas: 1, placement: {strategy: Duplicated}", clusters...)

	var updates atomic.Int32
	beforeLast := make(chan *v1alpha1.Runner, 1)
	e.beforeBundleUpdate.Store(new(func() {
		if updates.Add(1) == batch+1 {
			runner := w.object()
			if err := e.get(runner); err != nil {
				t.Error(err)
			}
			beforeLast <- runner
		}
	}))
	defer e.beforeBundleUpdate.Store(nil)
	w.patchSpec(w.object(), "replicas: 2")
	e.eventually("every share has risen", func() error { return equal(w.bundle(clusters[batch]).Spec.Replicas, 2) })

	during := <-beforeLast
	conditions := during.Status.Conditions
	must(t, equal(during.Status.DesiredReplicas, 2*(batch+1)))
	must(t, equal(strings.HasSuffix(meta.FindStatusCondition(conditions, v1alpha1.ConditionReady).Message, "The hub has yet to tell 1 cluster."), true))
	must(t, equal(meta.FindStatusCondition(conditions, v1alpha1.ConditionPlaced).ObservedGeneration, during.Generation-1))
	e.pollUntil(e.clock.Now(), "the plan is placed", func() error {
		return equal(meta.FindStatusCondition(w.status().Conditions, v1alpha1.ConditionPlaced).ObservedGeneration, during.Generation)
	})
}

func TestANewWorkloadsRisingCountWaitsForTheOtherReports(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", neverSilent), e.join("b", neverSilent)
	w := testWorkload{e}
	runner := w.object()
	runner.Spec.Image, runner.Spec.Replicas, runner.Spec.Placement = "v1", new(int32(1)), &v1alpha1.Placement{Strategy: v1alpha1.StrategyDuplicated}
	e.create(runner)
	e.eventually("both have a share", func() error { return equal(len(w.status().Clusters), 2) })

	e.clock.Step(time.Minute)
	started := e.clock.Now()
	w.report(a, ready)
	e.eventuallyFast("the count rises", func() error { return equal(w.status().ReadyReplicas, 1) })
	must(t, equal(e.clock.Since(started) >= 2*time.Second, true))

	w.report(b, ready)
	e.pollUntil(e.clock.Now(), "Ready doesn't wait", func() error { return hasReason(w.status().Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonReady) })
}
