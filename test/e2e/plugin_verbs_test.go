package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// imagesOn has the first image of each pod in the test's namespace that isn't stopping, whoever made the pod.
func (e *testEnv) imagesOn(spoke string) map[types.UID]string {
	e.Helper()
	var pods corev1.PodList
	e.Must(e.spoke(spoke).List(e.ctx, &pods, client.InNamespace(e.ns)))
	images := map[types.UID]string{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			images[pod.UID] = pod.Spec.Containers[0].Image
		}
	}
	return images
}

func TestPluginRestartsAndSetsTheImageOfEveryKind(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	all := []workload{
		e.create("Runner", "runner", "image: v1, "+onEU1),
		e.create("PodSpecWorkload", "pod", "podSpec: {containers: [{name: c, image: v1}]}, "+onEU1),
		e.create("WorkerPool", "pool", "ateomImage: v1, replicas: 1, "+onEU1),
		e.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 1, "+onEU1),
		e.applyManifests(divideWeb, deployment("web", "v1")),
	}
	var earlier map[types.UID]string
	expectNewPods := func(image string) {
		t.Helper()
		for _, w := range all {
			w.awaitReady(shares{eu1: 1})
		}
		now := e.imagesOn(eu1)
		e.Must(check.Equal(len(now), len(all)))
		for uid := range now {
			e.Must(check.Equal(now[uid], image), check.Equal(earlier[uid], ""))
		}
		earlier = now
	}
	expectNewPods("v1")
	e.kubectl("flotilla", "rollout", "restart", "--all")
	expectNewPods("v1")
	e.kubectl("flotilla", "set", "image", "--all", "*=v2")
	expectNewPods("v2")
	e.Must(check.Contains(e.kubectl("get", "flr,flpsw,flwp,flren,flmw", "-o", "name"), "runner.flotilla.dev/runner", "manifestworkload.flotilla.dev/w"))
}

func TestARestartTakesTheStagesSurvivesAnApplyAndCanBeUndone(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	withManifest := func(args ...string) string {
		t.Helper()
		out, err := e.fleet.Kubectl(e.ctx, `{apiVersion: flotilla.dev/v1alpha1, kind: Runner,
  metadata: {name: ci, annotations: {kubernetes.io/change-cause: first install}},
  spec: {image: v1, replicas: 2, placement: {clusterNames: [eu-1, us-1]},
    rollout: {stages: [{name: canary, clusterNames: [eu-1]}, {name: us, clusterNames: [us-1], requireApproval: true}]}}}`,
			append(args, "-f", "-", "-n", e.ns)...)
		e.Must(err)
		return out
	}
	withManifest("apply")
	w, both := e.workload("Runner", "ci"), shares{eu1: 1, us1: 1}
	first, unrestarted := w.awaitReady(both).Revision, e.imagesOn(us1)
	restartCanary := func(cause string) {
		t.Helper()
		e.kubectl("flotilla", "rollout", "restart", "ci", "--change-cause", cause)
		w.await("awaits approval", func(s *v1alpha1.FleetStatus) error {
			return check.Equal(s.Rollout.Phase, v1alpha1.RolloutAwaitingApproval)
		})
	}

	restartCanary("a mistake")
	e.startPlugin("rollout", "undo", "ci").awaitExit(0, "goes back to revision "+first, "is undone")
	e.Must(check.Equal(w.awaitReady(both).Revision, first), check.Equal(e.imagesOn(us1), unrestarted))

	restartCanary("new certificates")
	e.kubectl("flotilla", "rollout", "approve", "ci")
	restarted, pods := w.awaitReady(both).Revision, w.requirePods()
	e.Must(check.Contains(withManifest("flotilla", "plan"), "0 of 1 workload would change"))
	withManifest("apply")
	withManifest("apply", "--server-side")
	w.edit("rollout: {progressDeadlineSeconds: 601}")
	e.Must(check.Equal(w.awaitReady(both).Revision, restarted), check.Equal(w.podUIDs(), pods))

	history := e.kubectl("flotilla", "rollout", "history", "ci")
	e.Must(check.Contains(history, "current: first install", "current: a mistake", "current again", ": new certificates", "Stage us approved"))
}
