package query

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// listPods puts the pods with problems first, so that a cut answer keeps them.
func (w *workload) listPods(ctx context.Context) (answer podquery.Answer, err error) {
	pods, err := w.ownPods(ctx)
	for i := range pods {
		answer.Pods = append(answer.Pods, w.describe(ctx, &pods[i]))
	}
	slices.SortFunc(answer.Pods, func(a, b podquery.Pod) int {
		return cmp.Or(cmp.Compare(protocol.PodRank(a.PodSummary), protocol.PodRank(b.PodSummary)), cmp.Compare(a.Name, b.Name))
	})
	return answer, err
}

func (w *workload) describe(ctx context.Context, pod *corev1.Pod) podquery.Pod {
	// Events and the node only add detail, so a failure to read them is no error.
	warnings, _ := w.spoke.Warnings(ctx, pod.UID)
	in := health.Input{Spec: &w.applied.Spec.BundleSpec, Warnings: map[types.UID][]corev1.Event{pod.UID: warnings}, Now: w.now}
	if node, _ := cached.Get(ctx, w.spoke.Cache, client.ObjectKey{Name: pod.Spec.NodeName}, &corev1.Node{}); node != nil {
		if ready := inspect.NodeReadiness(node); ready.Status != corev1.ConditionTrue && ready.Status != "" {
			in.UnreadyNodes = map[string]corev1.NodeCondition{node.Name: ready}
		}
	}
	return podquery.Pod{PodSummary: health.DescribePod(in, pod), Created: pod.CreationTimestamp}
}
