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

func (s *renderedSteps) prune(ctx context.Context, desired []*object) (awaitsPods bool, err error) {
	stale, err := s.stale(ctx, desired)
	if stale = s.excludeKept(stale); len(stale) == 0 || err != nil {
		return s.oldPods, err
	}
	serving, replacing := s.scaleDownReplacedSets(ctx, desired, stale), s.awaitsNativePool(desired)
	oldPods := s.oldPods || slices.ContainsFunc(stale, func(o *object) bool { return o.isScaleTarget })
	deferred := s.deleteStaleExcept(ctx, stale, func(o *object) bool {
		if o.isScaleTarget {
			return replacing || slices.Contains(serving, o)
		}
		return oldPods
	})
	return s.oldPods || deferred, nil
}

func (s *manifestSteps) prune(ctx context.Context, desired []*object) (awaitsPods bool, err error) {
	stale, err := s.stale(ctx, desired)
	if stale = s.excludeKept(stale); len(stale) == 0 || err != nil {
		return false, err
	}
	// These pods have no template hash, so their controllers' status must tell whether old pods run.
	update, err := s.rollingOut(desired)
	if err != nil {
		return true, err
	}
	oldScaleTarget := slices.ContainsFunc(stale, func(o *object) bool { return o.isScaleTarget })
	oldPods := update.oldPods || slices.ContainsFunc(stale, func(o *object) bool { return o.stage() == stageWorkloads })
	s.requeueAfter(reportDelay)
	s.deleteStaleExcept(ctx, stale, func(o *object) bool {
		switch {
		case o.isScaleTarget:
			return update.tooFewReady
		case o.stage() == stageWorkloads:
			// Pods that are being replaced may use it, as they would a chart's Redis.
			return update.oldPods || oldScaleTarget
		default:
			return oldPods
		}
	})
	return true, nil
}

// deleteStaleExcept deletes the stale objects that are no longer needed, and reports whether any is still needed.
func (p *pass) deleteStaleExcept(ctx context.Context, stale []*object, needed func(*object) bool) (deferred bool) {
	for _, o := range stale {
		if needed(o) {
			deferred = true
		} else {
			p.deleteStale(ctx, o)
		}
	}
	return deferred
}

// pruneWebhooks deletes stale admission configuration, because it may be what blocks the new spec.
func (p *pass) pruneWebhooks(ctx context.Context, desired []*object) error {
	stale, err := p.steps.stale(ctx, desired)
	for _, o := range p.excludeKept(stale) {
		if o.configuresAdmission() {
			p.deleteStale(ctx, o)
		}
	}
	return err
}

// updateProgress is how far a ManifestWorkload's desired objects have replaced their pods.
type updateProgress struct {
	// oldPods is true if pods of an earlier template may still run.
	oldPods bool
	// tooFewReady is true if the scale target has fewer ready pods than the share.
	tooFewReady bool
}

func (s *manifestSteps) rollingOut(desired []*object) (update updateProgress, _ error) {
	for _, o := range desired {
		pods, err := s.runningPods(o)
		if err != nil {
			return updateProgress{true, true}, cache.IgnoreWatchError(err)
		}
		live, _ := o.live.(*unstructured.Unstructured)
		old, ready := len(pods) > 0 && live != nil && !rolledOut(live), 0
		for i := range pods {
			if pods[i].DeletionTimestamp != nil {
				old = true
			} else if inspect.PodReady(&pods[i]) {
				ready++
			}
		}
		if update.oldPods = update.oldPods || old; o.isScaleTarget {
			update.tooFewReady = ready < int(s.bundle.Spec.Replicas)
		}
	}
	return update, nil
}

// rolledOut reports whether a controller has observed its object's current template, and counts no pod of an earlier one.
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
func (s *manifestSteps) runningPods(o *object) ([]corev1.Pod, error) {
	pods, err := s.spoke.PodsOf(s.namespace(), o.ObjectReference)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return inspect.PodEnded(&pod) }), err
}

// deleteStale deletes a stale object, unless it is already terminating. A kept object is scaled to zero instead.
func (p *pass) deleteStale(ctx context.Context, o *object) {
	if o.err != nil || o.live == nil || o.terminating() {
		return
	}
	if o.kept() {
		if err := p.scaleDown(ctx, o, 0); err != nil {
			p.failObject(o, err)
		}
		return
	}
	if err := p.delete(ctx, o.live); err != nil {
		p.failObject(o, err)
		return
	}
	delete(p.state.objects, o.id())
	log.FromContext(ctx).Info("Deleted", "object", o.String())
}

// hasOutdatedPod reports whether a pod of an earlier template still runs.
func hasOutdatedPod(pods []corev1.Pod, templateHash string) bool {
	return templateHash != "" && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return inspect.TemplateHash(&pod) != templateHash && !inspect.PodEnded(&pod)
	})
}
