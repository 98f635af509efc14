package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// deletionReportDelay is how long the garbage collector or a finalizer may take before that is reported as a Problem.
const deletionReportDelay = 30 * time.Second

// remainingPods counts the pods that a removal still waits for. It deletes those that have no controller,
// since the garbage collector never would.
func (s *renderedSteps) remainingPods(ctx context.Context) (int, error) {
	pods, err := s.spoke.Pods(s.bundle)
	if err != nil || len(pods) == 0 {
		return 0, err
	}
	if s.bundle.Spec.Observe.Delegate != nil {
		return s.countNativePoolPods(ctx, pods)
	}
	for i := range pods {
		if pod := &pods[i]; metav1.GetControllerOfNoCopy(pod) == nil && pod.DeletionTimestamp == nil && inspect.TemplateHash(pod) != "" {
			if err := s.delete(ctx, pod); err != nil {
				return 0, fmt.Errorf("deleting pod %s: %w", pod.Name, err)
			}
		}
	}
	// A pod that has the labels but no template hash isn't the workload's.
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return inspect.TemplateHash(&pod) == "" })
	s.reportRemainingPods(pods)
	return len(pods), nil
}

// reportRemainingPods names the controller of a pod that still runs long after the garbage collector should have deleted it.
func (p *pass) reportRemainingPods(pods []corev1.Pod) {
	var owners []string
	for i := range pods {
		if owner := metav1.GetControllerOfNoCopy(&pods[i]); owner != nil && pods[i].DeletionTimestamp == nil {
			owners = append(owners, owner.Kind+" "+owner.Name)
		}
	}
	if len(owners) == 0 {
		return
	}
	if owner := slices.Min(owners); p.blockedFor(owner, deletionReportDelay) {
		p.addProblem(v1alpha1.ProblemRemovalBlocked, owner+" on the spoke still runs pods with this workload's labels. Delete it, or change their labels.")
	} else {
		p.requeueAfter(deletionReportDelay)
	}
}

// countNativePoolPods counts a native WorkerPool's pods, unless they belong to someone else's pool of the same name.
func (s *renderedSteps) countNativePoolPods(ctx context.Context, pods []corev1.Pod) (int, error) {
	i := slices.IndexFunc(s.kinds, func(k cache.Kind) bool { return k.GroupKind() == substrate.WorkerPool })
	if i < 0 {
		return len(pods), nil
	}
	err := s.spoke.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: s.namespace(), Name: s.bundle.Spec.Workload.Name}, s.kinds[i].New())
	if err == nil {
		return 0, nil
	}
	return len(pods), client.IgnoreNotFound(err)
}
