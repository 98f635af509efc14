package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// admitOnlyOthers narrows one of eu-1's namespace selectors to those without the label "tenant", which
// leaves every other test's namespace as it was.
func (s *story) admitOnlyOthers(field string) {
	s.Helper()
	s.Cleanup(func() { s.patch(s.hub, s.cluster(eu1), "{spec: {"+field+": {matchExpressions: null}}}") })
	s.patch(s.hub, s.cluster(eu1), "{spec: {"+field+": {matchExpressions: [{key: tenant, operator: DoesNotExist}]}}}")
	s.labelTenant("outside")
}

func (s *story) labelTenant(value string) {
	s.Helper()
	s.patch(s.hub, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}, "{metadata: {labels: {tenant: "+value+"}}}")
}

// awaitRefusal waits until the hub says why eu-1 takes none of a workload, and how to allow it.
func (w workload) awaitRefusal(parts ...string) {
	w.s.Helper()
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, append(parts, eu1, w.s.ns)...)
}

func TestAClusterTakesOnlyTheNamespacesItIsOpenTo(t *testing.T) {
	s := begin(t)
	s.admitOnlyOthers("namespaceSelector")
	s.eventually("the hub has seen the selector", func() error { return equal(s.cluster(eu1).Status.ObservedGeneration, s.cluster(eu1).Generation) })
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitRefusal("spec.namespaceSelector")
	s.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {}}}")
	s.eventually("it can't be watched either", func() error {
		return equal(len(s.awaitState(v1alpha1.ReasonNothingMatches, 0, 0, 0).Clusters), 2)
	})

	s.labelTenant("null")
	w.awaitReady(shares{eu1: 1})
	s.awaitState(v1alpha1.ReasonReady, 1, 1, 1)
}

func TestPrivilegeIsJudgedOnTheRenderedPod(t *testing.T) {
	s := begin(t)
	s.admitOnlyOthers("privilegedNamespaces")
	s.apply(ytsaurus)
	const plain = "podSpec: {containers: [{name: c, image: v1}]}, " + onEU1
	w := s.create("PodSpecWorkload", "w", plain)
	w.awaitReady(shares{eu1: 1})
	nodes := s.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 1, privileged: false, "+onEU1)
	nodes.awaitReady(shares{eu1: 1})
	pods, nodePods := w.podUIDs(), nodes.podUIDs()

	pool := s.create("WorkerPool", "pool", "ateomImage: v1, replicas: 1, "+onEU1)
	pool.awaitRefusal("spec.privilegedNamespaces", "privileged")
	w.edit("overrides: [{clusterNames: [eu-1], patch: {podSpec: {hostPID: true}}}]")
	w.awaitRefusal("spec.privilegedNamespaces", "hostPID")
	nodes.edit(`sidecars: ["{name: spy, image: v1, securityContext: {privileged: true}}"]`)
	nodes.awaitRefusal("spec.privilegedNamespaces", "spy")
	s.awaitBeats(eu1, 1)
	s.must(errors.Join(equal(w.podUIDs(), pods), equal(nodes.podUIDs(), nodePods), equal(pool.podUIDs(), nil)))

	s.labelTenant("null")
	pool.awaitReady(shares{eu1: 1})
	w.awaitReady(shares{eu1: 1})
	s.must(equal(w.pods(eu1)[0].Spec.HostPID, true))
}

func TestReservedNamespacesAreRefused(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.ns = metav1.NamespacePublic
	s.create("Runner", "w", "image: v1").awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, "kube-public is reserved")
}
