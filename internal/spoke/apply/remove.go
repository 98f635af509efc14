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
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
)

// remove deletes what the Bundle owns, and is done once that and its pods are gone.
func (p *pass) remove(ctx context.Context) error {
	if p.order.Spec.Observe.Only || names.Reserved(p.namespace()) {
		p.result.Done, p.result.Barred = true, true
		return nil
	}
	if last, ok := p.spoke.Outcomes.Get(p.order.Name, p.result.Order); ok && last.Done {
		p.result = last
		return nil
	}
	cached := func(kind inventory.Kind) ([]client.Object, error) {
		return p.spoke.Labelled(ctx, kind, p.namespace(), p.order.Name)
	}
	if left, err := p.deleteAll(ctx, cached); left > 0 || err != nil {
		return err
	}
	if left, err := p.deleteStrays(ctx); left > 0 || err != nil {
		return err
	}
	// The cache may lack an object that was created a moment ago.
	left, err := p.deleteAll(ctx, func(kind inventory.Kind) ([]client.Object, error) {
		return inventory.List(ctx, p.spoke.GetAPIReader(), kind, client.InNamespace(p.namespace()), client.MatchingLabels{v1alpha1.LabelBundle: p.order.Name})
	})
	if p.result.Done = left == 0; !p.result.Done {
		p.comeBack(patience)
	}
	return err
}

func (p *pass) deleteAll(ctx context.Context, list func(inventory.Kind) ([]client.Object, error)) (left int, err error) {
	for _, kind := range slices.Backward(p.kinds) {
		labelled, err := list(kind)
		if err != nil {
			return 0, fmt.Errorf("listing each %s: %w", kind.Kind, err)
		}
		own, err := p.deleteOwn(ctx, kind, labelled)
		if err != nil {
			return 0, err
		}
		left += own
	}
	return left, nil
}

// deleteStrays counts the pods that are left, and deletes those that no controller will.
func (p *pass) deleteStrays(ctx context.Context) (int, error) {
	pods, err := p.spoke.Pods(ctx, &p.order.Spec.BundleSpec)
	if err != nil || len(pods) == 0 {
		return 0, err
	}
	if p.order.Spec.Observe.Delegate != nil {
		return p.ownDelegated(ctx, pods)
	}
	for i := range pods {
		if pod := &pods[i]; metav1.GetControllerOfNoCopy(pod) == nil && pod.DeletionTimestamp == nil && pod.Annotations[v1alpha1.AnnotationTemplateHash] != "" {
			if err := p.delete(ctx, pod); err != nil {
				return 0, fmt.Errorf("deleting pod %s: %w", pod.Name, err)
			}
		}
	}
	// One that only borrows the labels isn't the workload's.
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Annotations[v1alpha1.AnnotationTemplateHash] == "" })
	p.explainSurvivor(pods)
	return len(pods), nil
}

// explainSurvivor names what keeps a pod running long after the garbage collector should have taken it.
func (p *pass) explainSurvivor(pods []corev1.Pod) {
	const collected = 30 * time.Second
	var owners []string
	for i := range pods {
		if owner := metav1.GetControllerOfNoCopy(&pods[i]); owner != nil && pods[i].DeletionTimestamp == nil {
			owners = append(owners, owner.Kind+" "+owner.Name)
		}
	}
	if len(owners) == 0 {
		return
	}
	if owner := slices.Min(owners); p.memory.overdue(owner, collected) {
		p.problem(v1alpha1.ProblemRemovalBlocked, owner+" on the spoke still runs pods with this workload's labels. Delete it, or change their labels.")
	} else {
		p.comeBack(collected)
	}
}

// ownDelegated counts a native WorkerPool's pods, unless they belong to a namesake that was never ours.
func (p *pass) ownDelegated(ctx context.Context, pods []corev1.Pod) (int, error) {
	i := p.kindIndex(inventory.NativeWorkerPool)
	if i < 0 {
		return len(pods), nil
	}
	err := p.spoke.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: p.namespace(), Name: p.order.Spec.Workload.Name}, p.kinds[i].New())
	if err == nil {
		return 0, nil
	}
	return len(pods), client.IgnoreNotFound(err)
}
