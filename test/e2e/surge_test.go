package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestAnUpdateFinishesWithNoCapacityForAnExtraPod(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu2)
	e.applyOn(eu2, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: three}, spec: {hard: {pods: "3"}}}`)
	e.Eventually("the quota is in force", func() error {
		return check.Equal(len(get[corev1.ResourceQuota](e, e.spoke(eu2), "three").Status.Used), 1)
	})
	// On eu-1 each of the three nodes fits only one such pod, since they share a host port.
	w := e.create("PodSpecWorkload", "w", "replicas: 6, rollout: {maxConcurrent: 2}, placement: {clusterNames: [eu-1, eu-2]}, "+
		"podSpec: {containers: [{name: c, image: v1}]}, "+
		"overrides: [{clusterNames: [eu-1], patch: {podSpec: {containers: [{name: c, ports: [{containerPort: 80, hostPort: 30080}]}]}}}]")
	full := shares{eu1: 3, eu2: 3}
	w.awaitReady(full)
	w.edit("podSpec: {containers: [{name: c, image: v2}]}")
	w.awaitProblem(eu1, corev1.PodReasonUnschedulable, "free ports")
	w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonProgressing, "Unschedulable on eu-1")
	w.expectOldPodsKept(eu1, 3)
	// The agent's timer has two seconds left. Only the first new pod has to wait.
	w.ageUnschedulablePods(eu1, 3*time.Minute-2*time.Second)
	w.awaitReady(full)
	e.Must(check.Equal(append(w.imagesOn(eu1), w.imagesOn(eu2)...), []string{"v2", "v2", "v2", "v2", "v2", "v2"}))
}

func TestAnAutoscaledClusterKeepsItsOldPodUntilANodeArrives(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	e.addGPUs(shares{eu1: 1})
	w := e.create("Runner", "w", e.withGPU()+", "+onEU1)
	revision := w.awaitReady(shares{eu1: 1}).Revision
	verify := e.expectSamePods(w)
	e.Cleanup(func() { e.patch(e.hub, e.cluster(eu1), "{spec: {autoscaled: false}}") })
	e.patch(e.hub, e.cluster(eu1), "{spec: {autoscaled: true}}")
	e.Eventually("the agent knows", func() error {
		b := w.bundle(eu1)
		return check.Equal(b.Spec.Autoscaled && b.Status.ObservedGeneration == b.Generation, true)
	})
	e.Must(check.Equal(w.awaitReady(shares{eu1: 1}).Revision, revision))
	verify()

	w.edit("image: v2")
	w.awaitProblem(eu1, corev1.PodReasonUnschedulable, "Insufficient")
	// An agent that starts without the hub knows too.
	e.cut(eu1)
	agent := e.fleet.Spoke(eu1).Agent
	e.Must(agent.Stop())
	w.ageUnschedulablePods(eu1, time.Hour)
	e.Must(agent.Start(e.ctx))
	w.expectOldPodsKept(eu1, 1)

	e.heal(eu1)
	w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonFailing, "Unschedulable on eu-1")
	e.addGPUs(shares{eu1: 2})
	w.awaitReady(shares{eu1: 1})
	e.Must(check.Equal(w.imagesOn(eu1), []string{"v2"}))
}

// ageUnschedulablePods makes the workload's pending pods look as if they had waited that long.
func (w workload) ageUnschedulablePods(spoke string, age time.Duration) {
	e := w.env
	e.Helper()
	for _, pod := range w.pods(spoke) {
		if pod.Spec.NodeName == "" {
			e.patchPodStatus(spoke, &pod, fmt.Sprintf(`{conditions: [{type: PodScheduled, lastTransitionTime: %q}]}`, time.Now().Add(-age).Format(time.RFC3339)))
		}
	}
}

// expectOldPodsKept has the agent apply the Deployment again, by undoing a label, and checks that it lets no old pod stop.
func (w workload) expectOldPodsKept(spoke string, count int) {
	e := w.env
	e.Helper()
	d := get[appsv1.Deployment](e, e.spoke(spoke), w.name)
	e.patch(e.spoke(spoke), d, "{metadata: {labels: {"+v1alpha1.LabelBundle+": null}}}")
	e.Eventually("the agent has applied the Deployment", func() error {
		e.Must(e.spoke(spoke).Get(e.ctx, client.ObjectKeyFromObject(d), d))
		return check.Equal(d.Labels[v1alpha1.LabelBundle] != "", true)
	})
	old := slices.DeleteFunc(w.imagesOn(spoke), func(image string) bool { return image != "v1" })
	e.Must(check.Equal(d.Spec.Strategy.RollingUpdate.MaxUnavailable.String(), "25%"), check.Equal(len(old), count))
}
