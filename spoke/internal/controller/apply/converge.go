package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// converge applies the order's objects, then clears away what earlier orders left.
func (p *pass) converge(ctx context.Context) (awaitsPods bool, err error) {
	// 1. Find what is ordered and what is there.
	if allowed, err := p.ensureNamespace(ctx); !allowed {
		return false, err
	}
	objects, complete, err := p.desiredObjects(ctx)
	if !complete {
		return false, err
	}
	p.desired = objects
	p.state.retain(objects)
	if p.applier != nil {
		if ready, err := p.prepareManifests(ctx, objects); !ready {
			return false, err
		}
	}
	if err := p.checkOwnership(ctx, objects); err != nil {
		return false, err
	}

	// 2. Decide what may be written. One refusal holds back everything.
	writable, old := objects, false
	var pods []corev1.Pod
	if p.applier != nil {
		writable, err = p.preflight(ctx, objects)
	} else if p.preparePools(ctx, objects); !anyFailed(objects) {
		pods, old, err = p.fitToPods(ctx, objects)
	}
	if err != nil || anyFailed(objects) || p.waitingFor != "" && len(writable) == 0 {
		return false, err
	}

	// 3. Write in order. Pods must not start on config that couldn't be written.
	p.result.Done = p.waitingFor == ""
	for _, o := range writable {
		if o.postponed {
			p.result.Done = false
			continue
		}
		if err := p.applyObject(ctx, o); err != nil {
			return false, p.writeFailed(o, err)
		}
		if !p.result.Done && p.applier != nil && (o.replace || o.terminating()) {
			break
		}
	}
	if slices.ContainsFunc(writable, func(o *object) bool { return o.postponed }) {
		return false, p.pruneWebhooks(ctx, objects)
	}
	if !p.result.Done || p.bundle.Spec.Observe.Only {
		return false, nil
	}

	// 4. Prune.
	waits, err := p.prune(ctx, objects, old, p.awaitsNativePool(objects, pods))
	if err != nil {
		return true, err
	}
	updating, err := p.deleteStuckPods(ctx, objects, pods)
	return old || waits || updating, err
}

// writeFailed returns the error, to be retried with a back-off, unless it is one that only a grant mends.
func (p *pass) writeFailed(o *object, err error) error {
	if applier.LacksRight(err) {
		p.failObject(o, err)
		return nil
	}
	return describeError(o, err)
}

// fitToPods adjusts objects that Flotilla renders to what already runs. old is true while pods of an earlier template may run.
func (p *pass) fitToPods(ctx context.Context, objects []*object) (pods []corev1.Pod, old bool, err error) {
	keepSelector(objects)
	if p.bundle.Spec.Observe.Only {
		return nil, false, nil
	}
	if pods, err = p.spoke.Pods(ctx, p.bundle); err != nil {
		// Repairs needn't see the pods.
		return nil, true, cache.IgnoreWatchError(err)
	}
	if old = hasOutdatedPod(pods, p.bundle.Spec.Observe.TemplateHash); old {
		allowOneUnavailable(objects, pods, &p.bundle.Spec.BundleSpec)
	}
	return pods, old, nil
}
