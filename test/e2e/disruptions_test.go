package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// patchPodStatus sends a strategic merge patch of a pod's status, written as YAML.
func (e *testEnv) patchPodStatus(spoke string, pod *corev1.Pod, status string) {
	e.Helper()
	body, err := yaml.ToJSON([]byte("status: " + status))
	e.Must(err)
	e.Must(e.spoke(spoke).Status().Patch(e.ctx, pod, client.RawPatch(types.StrategicMergePatchType, body)))
}

func TestEvictionsAndRejectionsAreNamedUntilThePodsAreReplaced(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, replicas: 2, "+onEU1)
	w.awaitReady(shares{eu1: 2})
	pods, gate := w.pods(eu1), e.fleet.Spoke(eu1).Gate
	e.Must(gate.Hold(e.ctx, e.ns))

	e.Must(kubelet.Linger(e.ctx, e.spoke(eu1), &pods[0]))
	e.Must(e.spoke(eu1).SubResource("eviction").Create(e.ctx, &pods[0], &policyv1.Eviction{}))
	w.awaitProblem(eu1, v1alpha1.ProblemEvicted, "Eviction API")
	e.patchPodStatus(eu1, &pods[1], `{phase: Failed, reason: OutOfcpu, message: "Pod was rejected: Node didn't have enough resource"}`)
	status := w.awaitProblem(eu1, v1alpha1.ProblemPodRejected, "OutOfcpu")
	e.Must(hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonProgressing))

	e.Must(gate.Open(e.ctx, e.ns))
	e.Must(check.Equal(w.awaitReady(shares{eu1: 2}).Problems, nil))
	e.Must(kubelet.Finish(e.ctx, e.spoke(eu1), &pods[0]))
}

func TestALostNodeIsNamed(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	pod := &w.pods(eu1)[0]
	e.Must(kubelet.Set(e.ctx, e.spoke(eu1), pod, kubelet.Held))
	// From here on only the node changes.
	w.await("has no ready pod", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.ReadyReplicas, 0) })

	revive := func() {
		e.Must(kubelet.ReviveNode(e.ctx, e.spoke(eu1), pod.Spec.NodeName))
		e.Eventually("the node takes pods again", func() error {
			return check.Equal(slices.ContainsFunc(e.nodes(eu1), func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 }), false)
		})
	}
	e.Cleanup(revive)
	e.Must(kubelet.LoseNode(e.ctx, e.spoke(eu1), pod.Spec.NodeName))
	status := w.awaitProblem(eu1, v1alpha1.ProblemNodeNotReady, fmt.Sprintf("Node %s isn't ready", pod.Spec.NodeName))
	e.Must(hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonProgressing, v1alpha1.ProblemNodeNotReady))

	revive()
	w.await("forgets the node", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Problems, nil) })
}
