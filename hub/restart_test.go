package hub

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// reportRestartedPods has an agent report pods from an earlier hub, where the workload had been restarted.
// It returns their revision, and the one that the hub then lets replace them.
func (w testWorkload) reportRestartedPods(c *testCluster) (running, next string) {
	w.Helper()
	runner := w.object()
	must(w.T, w.get(runner))
	runner.Spec.RestartedAt = new(metav1.NewTime(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)))
	kind, _ := kinds.Named("Runner")
	earlier, err := revision.Build(kind, runner, &revision.Objects{}, nil)
	must(w.T, err)
	applied := &v1alpha1.AppliedBundle{}
	applied.Spec.Replicas = 1
	applied.Spec.Rendered, err = earlier.Render(revision.Target{})
	must(w.T, err)

	held := protocol.DescribeApplied(applied)
	w.report(c, func(s *v1alpha1.BundleStatus) {
		s.Revision, s.Held = earlier.ID, held
		ready(s)
	})
	w.eventually("the hub takes the pods over", func() error { return equal(w.bundle(c).Spec.Supersedes, held.Token) })
	return earlier.ID, w.bundle(c).Spec.Revision
}

func TestARebuiltHubKeepsARestartThatTheManifestLacks(t *testing.T) {
	e := newEnv(t)
	a, w := e.join("a", neverSilent), testWorkload{e}
	runner := w.object()
	runner.Spec.Image = "v1"
	e.create(runner)
	running, next := w.reportRestartedPods(a)
	must(t, equal(next, running))
	w.report(a, ready)
	w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonReady)
	must(t, equal(w.status().Revision, running))
}

func TestASpokeCannotRestartAWorkloadThatRuns(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", neverSilent), e.join("b", neverSilent)
	w := e.deploy("image: v1, replicas: 2", a, b)
	good := w.status().Revision
	_, next := w.reportRestartedPods(a)
	must(t, equal(next, good))
}
