package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// linger keeps the workload's first pod on a spoke from going once it is deleted, until finish is called.
func (w workload) linger(spoke string) (pod *corev1.Pod, finish func()) {
	e := w.env
	e.Helper()
	pod = &w.pods(spoke)[0]
	e.Must(kubelet.Linger(e.ctx, e.spoke(spoke), pod))
	finish = func() { e.Must(client.IgnoreNotFound(kubelet.Finish(e.ctx, e.spoke(spoke), pod))) }
	e.Cleanup(finish)
	return pod, finish
}

// awaitStopping waits until one pod is stopping, on eu-1.
func (w workload) awaitStopping() *v1alpha1.FleetStatus {
	w.env.Helper()
	return w.await("has a pod that is stopping", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(status.StoppingReplicas, 1), check.Equal(rowOf(status, eu1).StoppingReplicas, 1))
	})
}

// runnerWithJobs applies a Runner that has a Service, a Secret and a ConfigMap, and an hour to finish its work.
func (e *testEnv) runnerWithJobs(more string) workload {
	e.Helper()
	e.applySecret("key", propagateLabel, "first")
	e.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, " + propagateLabel + "}, data: {KEY: first}}")
	return e.create("Runner", "w", "image: v1, terminationGracePeriodSeconds: 3600, envFrom: [{secretRef: {name: key}}, {configMapRef: {name: settings}}], "+more)
}

func TestALingeringPodKeepsItsObjectsAndFailsNoRollout(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.runnerWithJobs("updateStrategy: {type: Recreate}, " + onEU1)
	w.awaitReady(shares{eu1: 1})
	used := e.appliedObjects(eu1)
	pod, finish := w.linger(eu1)

	w.edit("image: v2, envFrom: null")
	status := w.awaitStopping()
	until := get[corev1.Pod](e, e.spoke(eu1), pod.Name).DeletionTimestamp
	e.Must(check.Equal(rowOf(status, eu1).StoppingUntil.Unix(), until.Unix()), check.Equal([]int32{status.Replicas, status.ReadyReplicas}, []int32{0, 0}),
		hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonProgressing, "1 pod on eu-1", until.UTC().Format(time.RFC3339)),
		check.ContainsWords(e.kubectl("flotilla", "status", "w"), "1 stopping"))

	// The deadline is short only while the pod lingers, so that a slow machine can't miss it.
	w.edit("rollout: {progressDeadlineSeconds: 1, onFailure: Rollback}")
	e.awaitHeartbeats(eu1, 2)
	w.awaitPhase(v1alpha1.RolloutProgressing, eu1)
	e.Must(check.Equal(e.appliedObjects(eu1), used))
	w.edit("rollout: {progressDeadlineSeconds: 600}")
	w.awaitPhase(v1alpha1.RolloutProgressing, eu1)

	finish()
	e.Must(check.Equal(w.awaitReady(shares{eu1: 1}).StoppingReplicas, 0), check.Equal(w.imagesOn(eu1), []string{"v2"}))
	e.Eventually("what only the old pod used has gone", func() error { return check.Equal(len(e.appliedObjects(eu1)), len(used)-2) })
}

func TestADrainWaitsForALingeringPodAndNamesWhatIsLeft(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.Cleanup(func() { e.kubectl("flotilla", "uncordon", eu1) })
	const both = "replicas: 2, placement: {clusterNames: [eu-1, eu-2]}"
	w := e.runnerWithJobs(both)
	w.awaitReady(shares{eu1: 1, eu2: 1})
	used := slices.DeleteFunc(e.appliedObjects(eu1), func(object string) bool { return object == "deployment.apps/w" })
	stateful := e.newNamespace()
	stateful.apply(ytsaurus)
	stateful.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 2, placement: {clusterNames: [eu-1, eu-2]}, "+claimTemplate("")).
		awaitReady(shares{eu1: 1, eu2: 1})
	job := e.barePod("job-1", "ci")
	e.Must(e.spoke(eu1).Create(e.ctx, job))
	e.Cleanup(func() { e.Must(e.spoke(eu1).Delete(e.ctx, job)) })
	pod, finish := w.linger(eu1)

	drain := e.startPlugin("drain", eu1)
	w.awaitStopping()
	until := get[corev1.Pod](e, e.spoke(eu1), pod.Name).DeletionTimestamp
	drain.awaitOutput("Waiting for 1 pod to finish, until "+until.Format(time.DateTime),
		stateful.ns+"/remoteexecnodes/nodes: The pods that leave eu-1 have volume claims")
	e.Must(check.Equal(e.appliedObjects(eu1), used))

	finish()
	drain.awaitExit(0, "Drained eu-1.", e.ns+" on eu-1: job-1")
	e.Must(check.Equal(e.appliedObjects(eu1), nil))
}

func TestAnExecNodeThatIsStuckTerminatingIsReplacedElsewhere(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	// A pod is stuck only after a minute.
	e.Timeout += time.Minute
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "w", execNodes+", coreImage: v1, instanceCount: 2, placement: {clusterNames: [eu-1, eu-2], spill: {afterSeconds: 1}}")
	w.awaitReady(shares{eu1: 1, eu2: 1})

	// Kubernetes evicts the pods of a dead machine, and no kubelet confirms that they have stopped.
	pod, finish := w.linger(eu1)
	e.Must(e.spoke(eu1).Delete(e.ctx, pod, client.GracePeriodSeconds(1)))
	w.awaitStopping()
	status := w.await("is replaced", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(rowOf(status, eu2).ReadyReplicas, 2), hasProblem(status.Problems, eu1, v1alpha1.ProblemStuckTerminating, pod.Spec.NodeName, "--force"))
	})
	e.Must(check.Equal(status.StoppingReplicas, 0))
	finish()
	w.await("has no problem", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Problems, nil) })
}

// claimTemplate is an exec node's volumeClaimTemplates. more goes into the claim's spec.
func claimTemplate(more string) string {
	return "volumeClaimTemplates: [{metadata: {name: spare}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, " + more + "}}]"
}

func TestRenamedExecNodesStartBeforeTheOldOnesStop(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "w", execNodes+", coreImage: v1, instanceCount: 2, "+onEU1)
	w.awaitReady(shares{eu1: 2})
	verify := w.expectMinReady(2)

	survive := e.expectPodsSurvive(w)
	w.edit(claimTemplate("storageClassName: absent"))
	w.awaitProblem(eu1, v1alpha1.ProblemUnboundClaim)
	survive()

	for _, change := range []string{claimTemplate(""), "useShortNames: false"} {
		ready := slices.DeleteFunc(w.pods(eu1), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
		open := e.holdPods(eu1)
		w.edit(change)
		w.await("has new pods", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.UpdatedReplicas, 2) })
		e.awaitHeartbeats(eu1, 1)
		for _, pod := range ready {
			e.Must(check.Equal(get[corev1.Pod](e, e.spoke(eu1), pod.Name).DeletionTimestamp, nil))
		}
		open()
		w.awaitReady(shares{eu1: 2})
		e.Eventually("one StatefulSet is left", func() error {
			var sets appsv1.StatefulSetList
			return errors.Join(e.spoke(eu1).List(e.ctx, &sets, client.InNamespace(e.ns)), check.Equal(len(sets.Items), 1))
		})
		for _, pod := range w.pods(eu1) {
			e.Must(check.Contains(fmt.Sprint(pod.Spec.Volumes), "spare-"+pod.Name))
		}
	}
	verify()

	// Even a moment with no ready node doesn't end the old StatefulSet.
	old := w.pods(eu1)
	w.edit(claimTemplate("storageClassName: absent"))
	w.awaitProblem(eu1, v1alpha1.ProblemUnboundClaim)
	open := e.holdPods(eu1)
	for i := range old {
		e.Must(e.spoke(eu1).Delete(e.ctx, &old[i]))
	}
	w.await("has no ready node", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.ReadyReplicas, 0) })
	e.awaitHeartbeats(eu1, 1)
	open()
	w.await("has its old nodes again", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.ReadyReplicas, 2) })
}

// onePerNode lets each of a spoke's three nodes take one of the namespace's pods.
const onePerNode = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}}"

func TestRenamedExecNodesMakeRoomUnderAntiAffinity(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "w", execNodes+", coreImage: v1, instanceCount: 3, "+onEU1+", "+onePerNode)
	w.awaitReady(shares{eu1: 3})
	w.edit("useShortNames: false")
	e.Eventually("all new pods wait beside all old pods", func() error {
		status := w.bundle(eu1).Status
		return check.Equal([]int32{status.UnschedulableReplicas, status.ReadyReplicas}, []int32{3, 3})
	})
	w.ageUnschedulablePods(eu1, time.Hour)
	e.Must(check.Equal(w.awaitReady(shares{eu1: 3}).UpdatedReplicas, 3))
}

func TestAChartsUndividedPodFinishesBesideWhatItUses(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	web := func(image string) string {
		// The new pod waits for the old one's node.
		pod := deployment("web", image, "terminationGracePeriodSeconds: 3600", "nodeSelector: {kubernetes.io/hostname: eu-1-node-1}",
			strings.Replace(onePerNode, "labelSelector: {}", "labelSelector: {matchLabels: {app: web}}", 1))
		return strings.Replace(pod, "spec: {", "spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}, ", 1)
	}
	w := e.applyManifests(onEU1, web("v1"), deployment("redis", "v1"))
	w.awaitReady(shares{eu1: 1})
	var pods corev1.PodList
	e.Must(e.spoke(eu1).List(e.ctx, &pods, client.InNamespace(e.ns), client.MatchingLabels{"app": "web"}))
	e.Must(kubelet.Linger(e.ctx, e.spoke(eu1), &pods.Items[0]))

	e.applyManifests(onEU1, web("v2"))
	w.awaitStopping()
	e.awaitHeartbeats(eu1, 2)
	e.Must(check.Equal(w.awaitStopping().Problems, nil), check.Equal(e.appliedObjects(eu1), []string{"deployment.apps/redis", "deployment.apps/web"}))
	e.Must(kubelet.Finish(e.ctx, e.spoke(eu1), &pods.Items[0]))
	w.awaitReady(shares{eu1: 1})
	e.Eventually("redis has gone", func() error { return check.Equal(e.appliedObjects(eu1), []string{"deployment.apps/web"}) })
}

func TestUpdateStrategyEndsTheDeadlockOfAntiAffinity(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	podSpec := func(image string) string {
		return "podSpec: {containers: [{name: c, image: " + image + "}], " + onePerNode + "}"
	}
	w := e.create("PodSpecWorkload", "w", "replicas: 3, "+onEU1+", "+podSpec("v1"))
	w.awaitReady(shares{eu1: 3})
	same := e.expectSamePods(w)
	w.edit("updateStrategy: {maxSurge: 0, maxUnavailable: 1, minReadySeconds: 1}")
	w.awaitReady(shares{eu1: 3})
	same()

	w.edit(podSpec("v2"))
	w.awaitReady(shares{eu1: 3})
	w.edit("updateStrategy: {type: Recreate, maxSurge: null, maxUnavailable: null}, " + podSpec("v3"))
	w.awaitReady(shares{eu1: 3})
	e.Must(check.Equal(w.imagesOn(eu1), []string{"v3", "v3", "v3"}))
}

// The test fleet's Kubernetes drops a StatefulSet's maxUnavailable.
func TestExecNodesTakeAnUpdateStrategyThatTheSpokeServesInPart(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "w", execNodes+", coreImage: v1, instanceCount: 2, updateStrategy: {maxUnavailable: 2, minReadySeconds: 1}, "+onEU1)
	w.awaitReady(shares{eu1: 2})
	set := get[appsv1.StatefulSet](e, e.spoke(eu1), metav1.GetControllerOf(&w.pods(eu1)[0]).Name)
	e.Must(check.Equal(set.Spec.MinReadySeconds, 1))
	e.awaitHeartbeats(eu1, 1)
	writes := e.recordWrites()
	e.awaitHeartbeats(eu1, 2)
	e.Must(check.Equal(writes().Where(e.inScope(w)), nil))
}
