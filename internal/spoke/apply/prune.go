package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
)

// prune deletes the Bundle's objects that are no longer ordered, and reports whether any has to wait.
// What pods may use stays for as long as older pods run.
func (p *pass) prune(ctx context.Context, ordered []*object, oldPods bool) (waits bool, err error) {
	stale, err := p.store.stale(ctx, ordered, false)
	if stale = p.setAsideKept(stale); len(stale) == 0 || err != nil {
		return false, err
	}
	replacing := false
	if p.applier != nil {
		// These pods carry no hash of ours.
		if oldPods, replacing, err = p.rollingOut(ctx, ordered); err != nil {
			return true, err
		}
		oldPods = oldPods || slices.ContainsFunc(stale, func(o *object) bool { return o.stage() == stageWorkloads })
		p.comeBack(patience)
	}
	for _, o := range stale {
		used := o.kind.Config || p.applier != nil && o.stage() != stageWorkloads
		if used && oldPods || o.scales && replacing {
			waits = true
			continue
		}
		p.deleteStale(ctx, o)
	}
	return waits || len(stale) > 0 && p.applier != nil, nil
}

// rollingOut reports whether pods of an earlier template may still run, and whether the divided object lacks ready pods.
func (p *pass) rollingOut(ctx context.Context, ordered []*object) (oldPods, short bool, err error) {
	for _, o := range ordered {
		pods, err := p.runningPods(ctx, o)
		if err != nil {
			return true, true, inventory.IgnoreUnwatched(err)
		}
		ready := 0
		for i := range pods {
			oldPods = oldPods || pods[i].DeletionTimestamp != nil
			if inventory.Ready(&pods[i]) {
				ready++
			}
		}
		live, _ := o.live.(*unstructured.Unstructured)
		oldPods = oldPods || len(pods) > 0 && live != nil && !rolledOut(live)
		short = short || o.scales && ready < int(p.order.Spec.Replicas)
	}
	return oldPods, short, nil
}

// rolledOut reports whether a controller has seen its object's template, and counts no pod of another.
func rolledOut(o *unstructured.Unstructured) bool {
	count := func(name string) int64 {
		n, _, _ := unstructured.NestedInt64(o.Object, "status", name)
		return n
	}
	switch o.GetKind() {
	case "Deployment", "StatefulSet":
		return count("observedGeneration") >= o.GetGeneration() && count("updatedReplicas") >= count("replicas")
	case "DaemonSet":
		return count("observedGeneration") >= o.GetGeneration() && count("updatedNumberScheduled") >= count("currentNumberScheduled")
	default:
		return true
	}
}

// runningPods returns the pods of one of a ManifestWorkload's objects, except those that have ended.
func (p *pass) runningPods(ctx context.Context, o *object) ([]corev1.Pod, error) {
	pods, err := p.spoke.PodsOf(ctx, p.namespace(), o.ObjectReference)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return inventory.Ended(&pod) }), err
}

// setAsideKept lists in the outcome the objects that are never deleted, and returns the others.
func (p *pass) setAsideKept(stale []*object) []*object {
	p.result.Kept = nil
	return slices.DeleteFunc(stale, func(o *object) bool {
		if o.kept() {
			p.result.Kept = append(p.result.Kept, o.ObjectReference)
		}
		return o.kept()
	})
}

// deleteStale deletes an object that is no longer ordered, unless it is on its way out.
func (p *pass) deleteStale(ctx context.Context, o *object) {
	if o.err != nil || o.live == nil || o.terminating() {
		return
	}
	if err := p.delete(ctx, p.store.writer(), o.live); err != nil {
		p.refuse(o, err)
		return
	}
	delete(p.memory.objects, memoryKey(o))
	log.FromContext(ctx).Info("Deleted", "object", o.String())
}

// outdated reports whether a pod of an earlier template still runs.
func outdated(pods []corev1.Pod, templateHash string) bool {
	return templateHash != "" && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Annotations[v1alpha1.AnnotationTemplateHash] != templateHash && !inventory.Ended(&pod)
	})
}

// unstick deletes a StatefulSet's pod of an earlier template under which none is ready. The
// StatefulSet may wait for ever for such a pod, and so never take the fix.
func (p *pass) unstick(ctx context.Context, ordered []*object, pods []corev1.Pod) error {
	for _, o := range ordered {
		set, ok := o.live.(*appsv1.StatefulSet)
		// Until its controller has seen the new template, it would make the same pod again.
		if !ok || set.Status.ObservedGeneration < set.Generation {
			continue
		}
		if pod := stuck(set, pods, &p.order.Spec.BundleSpec); pod != nil {
			if err := p.delete(ctx, p.spoke.GetClient(), pod); err != nil {
				return fmt.Errorf("deleting pod %s: %w", pod.Name, err)
			}
			log.FromContext(ctx).Info("Deleted a pod that was stuck on an earlier revision", "pod", pod.Name)
		}
	}
	return nil
}

// stuck picks one pod at a time, and only while every pod of the present template is ready. That
// template may be the bad one, and the earlier pods unready for only a moment.
func stuck(set *appsv1.StatefulSet, pods []corev1.Pod, order *v1alpha1.BundleSpec) *corev1.Pod {
	hash := func(pod *corev1.Pod) string { return pod.Annotations[v1alpha1.AnnotationTemplateHash] }
	var own []*corev1.Pod
	works := map[string]bool{order.Observe.TemplateHash: true}
	for i := range pods {
		switch pod := &pods[i]; {
		case !metav1.IsControlledBy(pod, set):
		case pod.DeletionTimestamp != nil, hash(pod) == order.Observe.TemplateHash && !inventory.Ready(pod):
			return nil
		default:
			own = append(own, pod)
			works[hash(pod)] = works[hash(pod)] || inventory.Ready(pod)
		}
	}
	if len(own) < int(order.Replicas) {
		return nil
	}
	if own = slices.DeleteFunc(own, func(pod *corev1.Pod) bool { return works[hash(pod)] }); len(own) == 0 {
		return nil
	}
	// The highest ordinal is the one that the StatefulSet itself would take next.
	return slices.MaxFunc(own, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
}
