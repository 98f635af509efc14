package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// excludeThisNamespace narrows one of eu-1's namespace selectors to those without the label "tenant", which
// leaves every other test's namespace as it was.
func (e *testEnv) excludeThisNamespace(field string) {
	e.Helper()
	e.Cleanup(func() { e.patch(e.hub, e.cluster(eu1), "{spec: {"+field+": {matchExpressions: null}}}") })
	e.patch(e.hub, e.cluster(eu1), "{spec: {"+field+": {matchExpressions: [{key: tenant, operator: DoesNotExist}]}}}")
	e.labelTenant("outside")
}

func (e *testEnv) labelTenant(value string) {
	e.Helper()
	e.patch(e.hub, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}, "{metadata: {labels: {tenant: "+value+"}}}")
}

// awaitRefusal waits until the hub says why eu-1 takes none of a workload, and how to allow it.
func (w workload) awaitRefusal(parts ...string) {
	w.env.Helper()
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, append(parts, eu1, w.env.ns)...)
}

func TestAClusterTakesOnlyTheNamespacesItIsOpenTo(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.excludeThisNamespace("namespaceSelector")
	e.Eventually("the hub has seen the selector", func() error { return check.Equal(e.cluster(eu1).Status.ObservedGeneration, e.cluster(eu1).Generation) })
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitRefusal("spec.namespaceSelector")
	e.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {}}}")
	e.Eventually("it can't be watched either", func() error {
		return check.Equal(len(e.awaitState(v1alpha1.ReasonNothingMatches, 0, 0, 0).Clusters), 2)
	})

	e.labelTenant("null")
	w.awaitReady(shares{eu1: 1})
	e.awaitState(v1alpha1.ReasonReady, 1, 1, 1)
}

func TestPrivilegeIsJudgedOnTheRenderedPod(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.excludeThisNamespace("privilegedNamespaces")
	e.apply(ytsaurus)
	const plain = "podSpec: {containers: [{name: c, image: v1}]}, " + onEU1
	w := e.create("PodSpecWorkload", "w", plain)
	w.awaitReady(shares{eu1: 1})
	nodes := e.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 1, privileged: false, "+onEU1)
	nodes.awaitReady(shares{eu1: 1})
	pods, nodePods := w.requirePods(), nodes.requirePods()

	pool := e.create("WorkerPool", "pool", "ateomImage: v1, replicas: 1, "+onEU1)
	pool.awaitRefusal("spec.privilegedNamespaces", "privileged")
	w.edit("overrides: [{clusterNames: [eu-1], patch: {podSpec: {hostPID: true}}}]")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolloutHalted, eu1, "spec.privilegedNamespaces", "hostPID")
	nodes.edit(`sidecars: ["{name: spy, image: v1, securityContext: {privileged: true}}"]`)
	nodes.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolloutHalted, eu1, "spec.privilegedNamespaces", "spy")
	e.awaitHeartbeats(eu1, 1)
	e.Must(check.Equal(w.podUIDs(), pods), check.Equal(nodes.podUIDs(), nodePods), check.Equal(pool.podUIDs(), nil))

	e.labelTenant("null")
	pool.awaitReady(shares{eu1: 1})
	w.awaitReady(shares{eu1: 1})
	e.Must(check.Equal(w.pods(eu1)[0].Spec.HostPID, true))
}

func TestAnEditOfPrivilegeMovesNothingBeforeItsRollout(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.excludeThisNamespace("privilegedNamespaces")
	const manifest = "{apiVersion: flotilla.dev/v1alpha1, kind: PodSpecWorkload, metadata: {name: w}, spec: {podSpec: {hostPID: true, containers: [{name: c, image: v1}]}, %s}}"
	w := e.create("PodSpecWorkload", "w", "podSpec: {containers: [{name: c, image: v1}]}, replicas: 2, placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitReady(shares{eu1: 1, eu2: 1})
	verify := e.expectSamePods(w)
	_, err := e.fleet.Kubectl(e.ctx, fmt.Sprintf(manifest, onEU1), "flotilla", "plan", "--check", "-f", "-", "-n", e.ns)
	e.Must(check.Contains(fmt.Sprint(err), "no cluster could run the new revision"))

	w.edit("podSpec: {hostPID: true}, rollout: {paused: true}")
	status := w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonPaused, "can't go to eu-1", "hostPID")
	e.Must(check.Equal(sharesOf(status), shares{eu1: 1, eu2: 1}), w.bundlesUnchanged(eu1, eu2))
	verify()

	w.edit("rollout: {paused: false}")
	w.awaitReady(shares{eu2: 2})
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionTrue, v1alpha1.ReasonPlaced, "No new replicas go to eu-1", "hostPID")

	verify = e.expectSamePods(w)
	w.edit("podSpec: {hostPID: null}, rollout: {paused: true}")
	e.Must(check.Equal(sharesOf(w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonPaused)), shares{eu2: 2}))
	verify()
	w.edit("rollout: {paused: false}")
	w.awaitReady(shares{eu1: 1, eu2: 1})
}

func TestReservedNamespacesAreRefused(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.ns = metav1.NamespacePublic
	e.create("Runner", "w", "image: v1").awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, "kube-public is reserved")
}
