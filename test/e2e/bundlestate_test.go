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
)

// setWaiting writes the status of a pod that the simulated kubelet leaves alone.
func setWaiting(s *story, c client.Client, pod *corev1.Pod, reason, message string) error {
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": {ContainerStatuses: []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}}}})
	if err != nil {
		return err
	}
	return c.Status().Patch(s.ctx, pod, client.RawPatch(types.MergePatchType, patch))
}

func (s *story) barePod(name, tier string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: name, Labels: map[string]string{"tier": tier}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "v1"}}},
	}
}

// awaitState waits until ResourceBundleState "state" has those counts of pods, ready pods and services.
func (s *story) awaitState(reason string, counts ...int32) *v1alpha1.ResourceBundleStateStatus {
	s.Helper()
	var status *v1alpha1.ResourceBundleStateStatus
	s.eventually("the state is "+reason, func() error {
		status = &get[v1alpha1.ResourceBundleState](s, s.hub, "state").Status
		ready := map[string]metav1.ConditionStatus{v1alpha1.ReasonReady: metav1.ConditionTrue, v1alpha1.ReasonClusterSilent: metav1.ConditionUnknown}[reason]
		return errors.Join(is(status.Conditions, v1alpha1.ConditionReady, cmp.Or(ready, metav1.ConditionFalse), reason),
			equal(status.Ready, reason == v1alpha1.ReasonReady), equal([]int32{status.PodCount, status.ReadyPodCount, status.ServiceCount}, counts),
			equal(status.ResourceCount, counts[0]+counts[2]))
	})
	return status
}

func TestBundleStateFollowsAnyPods(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.apply(`{kind: ResourceBundleState, metadata: {name: state}, spec: {clusterSelector: {matchLabels: {region: eu}},
  selector: {matchExpressions: [{key: tier, operator: In, values: [web, api]}]}}}`)
	s.awaitState(v1alpha1.ReasonNothingMatches, 0, 0, 0)

	s.openNamespace(eu1, eu2, us1)
	web, api := s.barePod("web", "web"), s.barePod("api", "api")
	s.must(errors.Join(s.spoke(eu1).Create(s.ctx, web), s.spoke(eu2).Create(s.ctx, api),
		s.spoke(eu1).Create(s.ctx, s.barePod("db", "db")), s.spoke(us1).Create(s.ctx, s.barePod("far", "web"))))
	s.applyOn(eu2, "{apiVersion: v1, kind: Service, metadata: {name: api, labels: {tier: api}}, spec: {ports: [{port: 443}]}}")
	status := s.awaitState(v1alpha1.ReasonReady, 2, 2, 1)
	service := status.ServiceStatuses[0]
	s.must(equal([]string{service.Cluster, service.Name, service.Ports}, []string{eu2, "api", "443/TCP"}))

	s.must(kubelet.Set(s.ctx, s.spoke(eu2), api, kubelet.Crashing))
	worst := s.awaitState(v1alpha1.ReasonFailing, 2, 1, 1).PodStatuses[0]
	s.must(equal([]string{worst.Cluster, worst.Name, worst.Reason}, []string{eu2, "api", "CrashLoopBackOff"}))

	s.patch(s.spoke(eu2), api, "{metadata: {labels: {tier: null}}}")
	s.awaitState(v1alpha1.ReasonReady, 1, 1, 1)
	s.must(s.spoke(eu1).Delete(s.ctx, web))
	s.awaitState(v1alpha1.ReasonReady, 0, 0, 1)

	state := get[v1alpha1.ResourceBundleState](s, s.hub, "state")
	s.patch(s.hub, state, "{spec: {selector: {matchExpressions: null, matchLabels: {tier: db}}}}")
	s.awaitState(v1alpha1.ReasonReady, 1, 1, 0)

	// It only ever watched, so the pods outlive it.
	s.must(s.hub.Delete(s.ctx, state))
	s.eventually("it is gone", func() error { return s.absent(s.hub, "state", state) })
	s.must(equal(get[corev1.Pod](s, s.spoke(eu1), "db").DeletionTimestamp, nil))
}

func TestBundleStateSeesNothingOfAClosedNamespace(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.openNamespace(eu1)
	s.must(s.spoke(eu1).Create(s.ctx, s.barePod("private", "web")))
	s.kubectl("label", "namespace", s.ns, "flotilla.dev/allow-", "--context", eu1)
	s.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {}}}")
	s.must(hasProblem(s.awaitState(v1alpha1.ReasonFailing, 0, 0, 0).Problems, eu1, v1alpha1.ProblemNamespaceNotAllowed))
}

// It runs alone, because it keeps a spoke's API server busy.
func TestBundleStateOfThousandsOfFailingPods(t *testing.T) {
	const pods = 2000
	s := begin(t)
	s.openNamespace(eu1)
	spoke := s.spoke(eu1)
	s.Cleanup(func() {
		s.must(spoke.DeleteAllOf(s.ctx, &corev1.Pod{}, client.InNamespace(s.ns)))
		s.heal(s.fleet.SpokeNames()...)
	})
	s.apply("{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {}}}")
	var group errgroup.Group
	group.SetLimit(4)
	for i := range pods {
		group.Go(func() error {
			pod := s.barePod(fmt.Sprint("pod-", i), "web")
			pod.Spec.SchedulerName, pod.Spec.AutomountServiceAccountToken = "none", new(false)
			if err := spoke.Create(s.ctx, pod); err != nil {
				return err
			}
			return setWaiting(s, spoke, pod, fmt.Sprint("Reason", i%40), strings.Repeat("é\x1b[2J<", 585))
		})
	}
	s.must(group.Wait())

	s.eventually("every pod is counted as failing", func() error {
		problems := s.awaitState(v1alpha1.ReasonFailing, pods, 0, 0).Problems
		return equal([]int{len(problems), int(problems[len(problems)-1].Count)}, []int{v1alpha1.MaxProblems, pods / 40})
	})
	status := s.awaitState(v1alpha1.ReasonFailing, pods, 0, 0)
	stored, err := json.Marshal(status)
	s.must(errors.Join(err, equal(status.Truncated, true), equal(len(status.PodStatuses), v1alpha1.MaxSummaries)))
	if len(stored) > 128<<10 || strings.Contains(string(stored), `\u001b`) {
		t.Errorf("the status has %d bytes, or a terminal escape: %.300s", len(stored), stored)
	}
}
