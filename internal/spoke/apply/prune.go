package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
)

// prune deletes the Bundle's objects that are no longer ordered. Their labels are the inventory, so
// a crash can't lose track of one. Config stays for as long as older pods might read it.
func (p *pass) prune(ctx context.Context, ordered []*object, oldPods bool) error {
	for _, kind := range p.kinds {
		if kind.Config && oldPods {
			continue
		}
		labelled, err := p.spoke.Labelled(ctx, kind, p.namespace(), p.order.Name)
		if err != nil {
			return err
		}
		stale := slices.DeleteFunc(labelled, func(live client.Object) bool {
			return slices.ContainsFunc(ordered, func(o *object) bool { return o.kind.Kind == kind.Kind && o.want.GetName() == live.GetName() })
		})
		if _, err := p.deleteOwn(ctx, kind, stale); err != nil {
			return err
		}
	}
	return nil
}

// deleteOwn deletes those that the agent applied, and counts them. Someone's copy of one carries
// the label too, and is left alone.
func (p *pass) deleteOwn(ctx context.Context, kind inventory.Kind, labelled []client.Object) (int, error) {
	own := 0
	for _, live := range labelled {
		name := kind.Kind + " " + live.GetName()
		if inventory.Applied(live) == "" {
			continue
		}
		if own++; live.GetDeletionTimestamp() != nil {
			continue
		}
		if err := p.delete(ctx, live); err != nil {
			return own, fmt.Errorf("deleting %s: %w", name, err)
		}
		delete(p.memory.objects, name)
		log.FromContext(ctx).Info("Deleted", "object", name)
	}
	return own, nil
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
			if err := p.delete(ctx, pod); err != nil {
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
