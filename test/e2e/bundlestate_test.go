package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// setWaiting writes the status of a pod that the simulated kubelet leaves alone.
func setWaiting(e *testEnv, c client.Client, pod *corev1.Pod, reason, message string, conditions ...corev1.PodCondition) error {
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": {Conditions: conditions, ContainerStatuses: []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}}}})
	if err != nil {
		return err
	}
	return c.Status().Patch(e.ctx, pod, client.RawPatch(types.MergePatchType, patch))
}

func (e *testEnv) barePod(name, tier string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: name, Labels: map[string]string{"tier": tier}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "v1"}}},
	}
}

// awaitState waits until ResourceBundleState "state" has those counts of pods, ready pods and services.
func (e *testEnv) awaitState(reason string, counts ...int32) *v1alpha1.ResourceBundleStateStatus {
	e.Helper()
	var status *v1alpha1.ResourceBundleStateStatus
	e.Eventually("the state is "+reason, func() error {
		status = &get[v1alpha1.ResourceBundleState](e, e.hub, "state").Status
		ready := map[string]metav1.ConditionStatus{v1alpha1.ReasonReady: metav1.ConditionTrue, v1alpha1.ReasonClusterSilent: metav1.ConditionUnknown}[reason]
		return errors.Join(hasCondition(status.Conditions, v1alpha1.ConditionReady, cmp.Or(ready, metav1.ConditionFalse), reason),
			check.Equal(status.Ready, reason == v1alpha1.ReasonReady), check.Equal([]int32{status.PodCount, status.ReadyPodCount, status.ServiceCount}, counts),
			check.Equal(status.ResourceCount, counts[0]+counts[2]))
	})
	return status
}

func TestBundleStateFollowsAnyPods(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(`{kind: ResourceBundleState, metadata: {name: state}, spec: {clusterSelector: {matchLabels: {region: eu}},
  selector: {matchExpressions: [{key: tier, operator: In, values: [web, api]}]}}}`)
	e.awaitState(v1alpha1.ReasonNothingMatches, 0, 0, 0)

	e.openNamespace(eu1, eu2, us1)
	web, api := e.barePod("web", "web"), e.barePod("api", "api")
	e.Must(e.spoke(eu1).Create(e.ctx, web), e.spoke(eu2).Create(e.ctx, api),
		e.spoke(eu1).Create(e.ctx, e.barePod("db", "db")), e.spoke(us1).Create(e.ctx, e.barePod("far", "web")))
	e.applyOn(eu2, "{apiVersion: v1, kind: Service, metadata: {name: api, labels: {tier: api}}, spec: {ports: [{port: 443}]}}")
	status := e.awaitState(v1alpha1.ReasonReady, 2, 2, 1)
	service := status.ServiceStatuses[0]
	e.Must(check.Equal([]string{service.Cluster, service.Name, service.Ports}, []string{eu2, "api", "443/TCP"}))

	e.Must(kubelet.Set(e.ctx, e.spoke(eu2), api, kubelet.Crashing))
	worst := e.awaitState(v1alpha1.ReasonFailing, 2, 1, 1).PodStatuses[0]
	e.Must(check.Equal([]string{worst.Cluster, worst.Name, worst.Reason}, []string{eu2, "api", "CrashLoopBackOff"}))

	e.patch(e.spoke(eu2), api, "{metadata: {labels: {tier: null}}}")
	e.awaitState(v1alpha1.ReasonReady, 1, 1, 1)
	e.Must(e.spoke(eu1).Delete(e.ctx, web))
	e.awaitState(v1alpha1.ReasonReady, 0, 0, 1)

	state := get[v1alpha1.ResourceBundleState](e, e.hub, "state")
	e.patch(e.hub, state, "{spec: {selector: {matchExpressions: null, matchLabels: {tier: db}}}}")
	e.awaitState(v1alpha1.ReasonReady, 1, 1, 0)

	// A ResourceBundleState only watches, so the pods outlive it.
	e.Must(e.hub.Delete(e.ctx, state))
	e.Eventually("it is gone", func() error { return e.absent(e.hub, "state", state) })
	e.Must(check.Equal(get[corev1.Pod](e, e.spoke(eu1), "db").DeletionTimestamp, nil))
}

func TestBundleStateSeesNothingOfAClosedNamespace(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.Must(e.spoke(eu1).Create(e.ctx, e.barePod("private", "web")))
	e.kubectl("label", "namespace", e.ns, "flotilla.dev/allow-", "--context", eu1)
	e.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {}}}")
	e.Must(hasProblem(e.awaitState(v1alpha1.ReasonFailing, 0, 0, 0).Problems, eu1, v1alpha1.ProblemNamespaceNotAllowed))
}

// It runs alone, because it keeps a spoke's API server busy.
func TestSlowBundleStateOfThousandsOfFailingPods(t *testing.T) {
	check.Slow(t)
	const pods = 2000
	e := newSerialEnv(t)
	e.openNamespace(eu1)
	spoke := e.spoke(eu1)
	e.Cleanup(func() {
		e.Must(spoke.DeleteAllOf(e.ctx, &corev1.Pod{}, client.InNamespace(e.ns)))
		e.heal(e.fleet.SpokeNames()...)
	})
	e.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {}}}")
	var group errgroup.Group
	group.SetLimit(4)
	for i := range pods {
		group.Go(func() error {
			pod := e.barePod(fmt.Sprint("pod-", i), "web")
			pod.Spec.SchedulerName, pod.Spec.AutomountServiceAccountToken = "none", new(false)
			if err := spoke.Create(e.ctx, pod); err != nil {
				return err
			}
			// A pod that has had no node for a while is diagnosed by this condition, so both give the same reason.
			reason, message := fmt.Sprint("Reason", i%40), strings.Repeat("é\x1b[2J<", 585)
			unscheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, Message: message}
			return setWaiting(e, spoke, pod, reason, message, unscheduled)
		})
	}
	e.Must(group.Wait())

	e.Eventually("every pod is counted as failing", func() error {
		problems := e.awaitState(v1alpha1.ReasonFailing, pods, 0, 0).Problems
		return check.Equal([]int{len(problems), int(problems[len(problems)-1].Count)}, []int{v1alpha1.MaxProblems, pods / 40})
	})
	status := e.awaitState(v1alpha1.ReasonFailing, pods, 0, 0)
	stored, err := json.Marshal(status)
	e.Must(err, check.Equal(status.Truncated, true), check.Equal(len(status.PodStatuses), v1alpha1.MaxSummaries))
	if len(stored) > 128<<10 || strings.Contains(string(stored), `\u001b`) {
		t.Errorf("the status has %d bytes, or a terminal escape: %.300s", len(stored), stored)
	}
}
