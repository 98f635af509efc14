package e2e

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestPodsThatAClusterRefusesSpill(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	// eu-1 lacks the account, and us-1 doesn't allow the namespace.
	e.openNamespace(eu2)
	e.applyOn(eu2, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: ci}}")
	e.applyOn(us1, "{apiVersion: v1, kind: Namespace, metadata: {name: "+e.ns+"}}")
	w := e.create("Runner", "w", "image: v1, serviceAccountName: ci, replicas: 3, placement: {spill: {afterSeconds: 1}}")
	w.awaitReady(shares{eu2: 3})
}

func TestReplicasThatRunNoPodLeaveTheCapacityToOtherTenants(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.addGPUs(shares{eu1: 3})
	typo := e.create("Runner", "typo", e.withGPU()+", serviceAccountName: typo, replicas: 300, "+onEU1)
	typo.awaitProblem(eu1, v1alpha1.ProblemFailedCreate, `serviceaccount "typo" not found`)
	e.newNamespace().create("Runner", "w", e.withGPU()+", replicas: 3, placement: {strategy: Capacity}").awaitReady(shares{eu1: 3})
}

func TestAWorkloadThatTheHubCannotStoreHoldsNoCapacity(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.addGPUs(shares{eu1: 3})
	e.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {count/controllerrevisions.apps: 0}}}")
	spec := e.withGPU() + ", replicas: 3, placement: {strategy: Capacity}"
	e.create("Runner", "refused", spec).awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonHubError)
	e.newNamespace().create("Runner", "w", spec).awaitReady(shares{eu1: 3})
}

// The agent waits 30 seconds before it blames a program that gives no reason.
func TestSlowAShareSpillsFromAStoppedControlPlane(t *testing.T) {
	check.Slow(t)
	f := startFleet(t, withoutLeaderElection(fleet.Options{}))
	t.Cleanup(func() { f.stop(t) })
	e := newEnvOn(t, f.Fleet)
	w := e.create("Runner", "w", "image: v1, replicas: 3, placement: {spill: {enabled: false, afterSeconds: 1}}")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})
	lost := e.create("Runner", "lost", "image: v1, placement: {clusterNames: [eu-2]}")
	lost.awaitReady(shares{eu2: 1})
	verify := e.expectPodsSurvive(w)

	e.Must(f.Spoke(eu1).PauseScheduler(e.ctx), f.Spoke(eu2).PauseControllerManager(e.ctx))
	w.edit("replicas: 6")
	e.Must(e.spoke(eu2).Delete(e.ctx, &lost.pods(eu2)[0]))
	unknown := e.create("PodSpecWorkload", "unknown", "podSpec: {schedulerName: volcano, containers: [{name: c, image: v1}]}, placement: {clusterNames: [us-1]}")
	w.awaitProblem(eu1, v1alpha1.ProblemNotScheduled, "default-scheduler")
	w.awaitProblem(eu2, v1alpha1.ProblemNoController, "kube-controller-manager")
	lost.awaitProblem(eu2, v1alpha1.ProblemNotCreated)
	unknown.awaitProblem(us1, v1alpha1.ProblemNotScheduled, "volcano")

	e.restart(f.Spoke(eu2).Agent)
	e.awaitHeartbeats(eu2, 2)
	e.Must(check.Equal(w.bundle(eu2).Status.UnschedulableReplicas, 1))

	w.edit("placement: {spill: {enabled: true}}")
	w.await("has spilled", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(sharesOf(status), shares{eu1: 1, eu2: 1, us1: 4}), check.Equal(status.ReadyReplicas, 6))
	})
	verify()
}
