package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// prune deletes the Bundle's objects that are no longer ordered, and reports whether any has to wait.
// What pods may use stays for as long as older pods run, and an object that scales while it is being replaced.
func (p *pass) prune(ctx context.Context, desired []*object, oldPods, replacing bool) (waits bool, err error) {
	stale, err := p.store.stale(ctx, desired, false)
	if stale = p.excludeKept(stale); len(stale) == 0 || err != nil {
		return false, err
	}
	if p.applier != nil {
		// These pods carry no hash of ours.
		if oldPods, replacing, err = p.rollingOut(ctx, desired); err != nil {
			return true, err
		}
		oldPods = oldPods || slices.ContainsFunc(stale, func(o *object) bool { return o.stage() == stageWorkloads })
		p.requeueAfter(reportDelay)
	}
	for _, o := range stale {
		used := o.kind.ReadByPods || p.applier != nil && o.stage() != stageWorkloads
		if used && oldPods || o.isScaleTarget && replacing {
			waits = true
			continue
		}
		p.deleteStale(ctx, o)
	}
	return waits || len(stale) > 0 && p.applier != nil, nil
}

// pruneWebhooks deletes the admission settings that are no longer ordered, since they may be what blocks the order.
func (p *pass) pruneWebhooks(ctx context.Context, desired []*object) error {
	stale, err := p.store.stale(ctx, desired, false)
	for _, o := range p.excludeKept(stale) {
		if o.configuresAdmission() {
			p.deleteStale(ctx, o)
		}
	}
	return err
}

// rollingOut reports whether pods of an earlier template may still run, and whether the divided object lacks ready pods.
func (p *pass) rollingOut(ctx context.Context, desired []*object) (oldPods, short bool, err error) {
	for _, o := range desired {
		pods, err := p.runningPods(ctx, o)
		if err != nil {
			return true, true, cache.IgnoreWatchError(err)
		}
		ready := 0
		for i := range pods {
			oldPods = oldPods || pods[i].DeletionTimestamp != nil
			if inspect.PodReady(&pods[i]) {
				ready++
			}
		}
		live, _ := o.live.(*unstructured.Unstructured)
		oldPods = oldPods || len(pods) > 0 && live != nil && !rolledOut(live)
		short = short || o.isScaleTarget && ready < int(p.bundle.Spec.Replicas)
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
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return inspect.PodEnded(&pod) }), err
}

// deleteStale deletes an object that is no longer ordered, unless it is on its way out.
func (p *pass) deleteStale(ctx context.Context, o *object) {
	if o.err != nil || o.live == nil || o.terminating() {
		return
	}
	if o.kept() {
		if err := p.scaleToZero(ctx, o); err != nil {
			p.failObject(o, err)
		}
		return
	}
	if err := p.delete(ctx, p.store.writer(), o.live); err != nil {
		p.failObject(o, err)
		return
	}
	delete(p.state.objects, memoryKey(o))
	log.FromContext(ctx).Info("Deleted", "object", o.String())
}

// hasOutdatedPod reports whether a pod of an earlier template still runs.
func hasOutdatedPod(pods []corev1.Pod, templateHash string) bool {
	return templateHash != "" && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return inspect.TemplateHash(&pod) != templateHash && !inspect.PodEnded(&pod)
	})
}
