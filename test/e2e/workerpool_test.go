package e2e

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// The test is exclusive, because it changes what every new WorkerPool becomes. The steps share the three
// installations, and the last one upgrades one of them.
func TestWorkerPoolRunsOnEachGenerationOfSubstrate(t *testing.T) {
	e := newExclusiveEnv(t, pushQueue)
	for _, spoke := range []string{eu1, eu2, us1} {
		e.setAsideForMicroVMs(spoke)
	}
	early := e.create("WorkerPool", "early", "ateomImage: v1, replicas: 2, rollout: {maxConcurrent: 2}, placement: {clusterNames: [eu-1, us-1]}")
	early.awaitReady(shares{eu1: 1, us1: 1})
	pods := early.requirePods()

	first := e.installSubstrate(eu1, firstGeneration, "v1alpha1")
	t.Log("A pool keeps its form when substrate arrives.")
	e.Must(check.Equal(rowOf(early.awaitReady(shares{eu1: 1, us1: 1}), eu1).Form, v1alpha1.FormDeployment), check.Equal(early.podUIDs(), pods))

	t.Log("With a workerImage it turns native where substrate runs, leaves the other clusters, and says why.")
	early.edit("ateomImage: null, workerImage: v2")
	status := early.awaitReady(shares{eu1: 2})
	e.Must(check.Equal(rowOf(status, eu1).Form, v1alpha1.FormNative),
		hasCondition(status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionTrue, v1alpha1.ReasonPlaced, "us-1", "needs substrate"))
	early.delete()

	converts := e.create("WorkerPool", "converts", "ateomImage: v1, replicas: 2, placement: {clusterNames: [eu-2]}")
	converts.awaitReady(shares{eu2: 2})
	pods = converts.requirePods()
	second, third := e.installSubstrate(eu2, secondGeneration, "v1alpha1"), e.installSubstrate(us1, thirdGeneration, "v1")
	t.Log("Its Deployment stays until the native pool's workers are ready.")
	second.stop()
	converts.edit("ateomImage: null, workerImage: v2")
	e.Eventually("the native pool is applied", func() error { return check.Contains(fmt.Sprint(converts.bundle(eu2).Status.Resources), "WorkerPool") })
	e.awaitHeartbeats(eu2, 1)
	e.Must(check.Equal(converts.podUIDs(), pods))
	second.start()
	converts.awaitReady(shares{eu2: 2})
	e.Must(check.Equal(converts.podUIDs(), nil))
	converts.delete()

	for _, step := range []func(*testEnv, [3]*substrateStandIn){
		eachGenerationGetsItsOwnFields, eachGenerationRestarts, removalsWaitForTheController, anInvalidPodIsNamed, anUnsupportedFieldIsNamed, anUnresolvedClassIsNamed,
		substrateIsUpgraded,
	} {
		step(e, [3]*substrateStandIn{first, second, third})
	}
}

// setAsideForMicroVMs labels a spoke's first node until the test ends.
func (e *testEnv) setAsideForMicroVMs(spoke string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: spoke + "-node-1"}}
	e.patch(e.spoke(spoke), node, "{metadata: {labels: {ate.dev/sandboxClass: microvm}}}")
	e.Cleanup(func() { e.patch(e.spoke(spoke), node, "{metadata: {labels: {ate.dev/sandboxClass: null}}}") })
}

// hasSpec is nil if the native pool's spec is exactly want, the inside of a YAML flow map.
func (c *substrateStandIn) hasSpec(name, want string) error {
	var parsed map[string]any
	err := yaml.Unmarshal([]byte("{"+want+"}"), &parsed)
	wanted, _ := yaml.Marshal(parsed)
	got, _ := yaml.Marshal(c.pool(name).Object["spec"])
	return errors.Join(err, check.Equal(string(got), string(wanted)))
}

// workers identifies the pods of a native pool.
func (c *substrateStandIn) workers(name string) map[types.UID]bool {
	var pods corev1.PodList
	c.env.Must(c.env.spoke(c.spoke).List(c.env.ctx, &pods, client.InNamespace(c.env.ns), client.MatchingLabels{"ate.dev/worker-pool": name}))
	uids := map[types.UID]bool{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			uids[pod.UID] = true
		}
	}
	return uids
}

func eachGenerationGetsItsOwnFields(e *testEnv, on [3]*substrateStandIn) {
	// An API server rounds these quantities in a Deployment, and not in a pool.
	e.apply(`{kind: WorkerPool, metadata: {name: all, labels: {workload: agents}}, spec: {replicas: 3, rollout: {maxConcurrent: 3},
  workerImage: v1, sandboxClasses: [{name: microvm}], template: {resources: {requests: {cpu: 100u, memory: 0.1Gi}}}}}`)
	w := e.workload("WorkerPool", "all")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})
	const rest = ", replicas: 1, template: {resources: {requests: {cpu: 100u, memory: 107374182400m}}}"
	e.Must(
		on[0].hasSpec("all", "ateomImage: v1, sandboxClass: microvm"+rest),
		on[1].hasSpec("all", "workerImage: v1, sandboxClass: microvm"+rest),
		on[2].hasSpec("all", "workerImage: v1, sandboxClasses: [{name: microvm}]"+rest),
		check.Equal(on[2].pool("all").GetLabels()["workload"], "agents"), check.Equal(w.kindsOn(us1), nil))

	w.edit("sandboxClasses: [{name: gvisor}]")
	w.awaitProblem(us1, v1alpha1.ProblemImmutableField, "immutable")
	w.delete()
}

func eachGenerationRestarts(e *testEnv, on [3]*substrateStandIn) {
	w := e.create("WorkerPool", "restarts", "ateomImage: v1, replicas: 3, rollout: {maxConcurrent: 3}")
	w.awaitReady(oneEach)
	var before [3]map[types.UID]bool
	for i := range on {
		before[i] = on[i].workers(w.name)
	}
	e.kubectl("flotilla", "rollout", "restart", "flwp/restarts")
	w.awaitReady(oneEach)
	for i := range on {
		now := on[i].workers(w.name)
		e.Must(check.Equal(len(now), 1), check.Equal(maps.Equal(now, before[i]), false))
	}
	// An agent of the first release can do this.
	e.Must(check.Equal(w.bundle(eu1).Spec.MinProtocol, 0))
	w.delete()
}

func removalsWaitForTheController(e *testEnv, on [3]*substrateStandIn) {
	w := e.create("WorkerPool", "shrinks", `ateomImage: v1, replicas: 1, sandboxClass: microvm, placement: {clusterNames: [eu-1]},
  template: {tolerations: [{key: spot, operator: Exists}], resources: {limits: {cpu: 1}}}`)
	status := w.awaitReady(shares{eu1: 1})
	// It uses nothing that an agent of the first release lacks.
	e.Must(check.Equal(w.bundle(eu1).Spec.MinProtocol, 0))

	for _, edit := range []string{"sandboxClass: gvisor", "template: null"} {
		on[0].stop()
		w.edit(edit)
		e.Eventually("eu-1 has observed the generation", func() error {
			b := w.bundle(eu1)
			return errors.Join(check.Equal(b.Spec.Revision != status.Revision, true), check.Equal(b.Status.ObservedGeneration, b.Generation))
		})
		// The first report may be from before the agent's cache had the edit.
		e.awaitHeartbeats(eu1, 2)
		state := w.bundle(eu1).Status
		e.Must(check.Equal(state.Ready, false), check.Equal([]int32{state.ReadyReplicas, state.UpdatedReplicas}, []int32{1, 0}))
		on[0].start()
		status = w.awaitReady(shares{eu1: 1})
	}
	w.delete()
}

func anInvalidPodIsNamed(e *testEnv, on [3]*substrateStandIn) {
	w := e.create("WorkerPool", "invalid", "ateomImage: v1, replicas: 1, placement: {clusterNames: [eu-1]}, template: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}")
	w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "spec.template.resources.requests", "less than or equal to cpu limit")
	w.edit("template: null")
	w.awaitReady(shares{eu1: 1})

	w.edit("template: {tolerations: [{key: spot, operator: Near}]}")
	status := w.awaitProblem(eu1, v1alpha1.ProblemApplyFailed, "spec.template.tolerations[0].operator")
	e.Must(check.Equal(status.ReadyReplicas, 1), on[0].hasSpec("invalid", "ateomImage: v1, replicas: 1, sandboxClass: gvisor"))
	w.delete()
}

func anUnsupportedFieldIsNamed(e *testEnv, on [3]*substrateStandIn) {
	w := e.create("WorkerPool", "labelled", "workerImage: v1, replicas: 3, template: {labels: {team: ml}, annotations: {note: a}, serviceAccountName: default}")
	status := w.awaitReady(shares{us1: 3})
	e.Must(hasCondition(status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionTrue, v1alpha1.ReasonPlaced, "eu-1", "eu-2", "has no spec.template.annotations, spec.template.labels"))
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(us1), "labelled").Spec.Template.Labels["team"], "ml"))
	w.delete()

	w = e.create("WorkerPool", "edited", "workerImage: v1, replicas: 1, placement: {clusterNames: [eu-2]}")
	w.awaitReady(shares{eu2: 1})
	workers := on[1].workers("edited")
	w.edit("workerImage: v2, sandboxClasses: [{name: gvisor, configRef: {name: small}}]")
	status = w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolloutHalted, "can't go to eu-2", "configRef")
	e.Must(check.Equal(status.ReadyReplicas, 1), check.Equal(on[1].workers("edited"), workers))
	w.delete()
}

func anUnresolvedClassIsNamed(e *testEnv, _ [3]*substrateStandIn) {
	w := e.create("WorkerPool", "unresolved", "ateomImage: v1, replicas: 1, sandboxConfigName: absent, placement: {clusterNames: [us-1]}")
	w.awaitProblem(us1, "SandboxConfigNotFound", "there is none named absent")
	w.edit("sandboxConfigName: small")
	w.awaitReady(shares{us1: 1})
	w.delete()
}

func substrateIsUpgraded(e *testEnv, on [3]*substrateStandIn) {
	w := e.create("WorkerPool", "lasts", "ateomImage: v1, replicas: 1, sandboxClass: microvm, sandboxConfigName: small, placement: {clusterNames: [eu-1]}")
	revision := w.awaitReady(shares{eu1: 1}).Revision
	uid := on[0].pool("lasts").GetUID()

	// The version stays, so only the schema shows this upgrade.
	on[0].upgrade(thirdGeneration, "v1alpha1")
	w.awaitProblem(eu1, v1alpha1.ProblemStaleDeployment, "kubectl delete deployment lasts-deployment -n "+e.ns)
	e.kubectl("delete", "deployment", "lasts-deployment", "--context", eu1)
	w.awaitReady(shares{eu1: 1})
	workers := on[0].workers("lasts")

	on[0].upgrade(thirdGeneration, "v1", "v1alpha1")
	e.Eventually("the pool is ready as ate.dev/v1", func() error {
		b := w.bundle(eu1)
		return errors.Join(check.Contains(string(b.Spec.Objects[0].Raw), `"ate.dev/v1"`), check.Equal(b.Status.ObservedGeneration, b.Generation), check.Equal(b.Status.Ready, true))
	})
	e.Must(
		check.Equal(w.awaitReady(shares{eu1: 1}).Revision, revision), check.Equal(on[0].pool("lasts").GetUID(), uid), check.Equal(on[0].workers("lasts"), workers),
		on[0].hasSpec("lasts", "workerImage: v1, replicas: 1, sandboxClasses: [{name: microvm, configRef: {name: small}}]"))
	w.delete()
}
