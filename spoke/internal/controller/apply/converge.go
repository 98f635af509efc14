package apply

import (
	"context"
	"slices"

	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// converge applies the desired objects, and then deletes what earlier specs left behind.
func (p *pass) converge(ctx context.Context) (awaitsPods bool, err error) {
	// 1. Decode the desired objects, and find their live versions.
	if allowed, err := p.ensureNamespace(ctx); !allowed {
		return false, err
	}
	objects, complete, err := p.desiredObjects(ctx)
	if !complete {
		return false, err
	}
	p.state.retain(objects)
	if ready, err := p.steps.prepare(ctx, objects); !ready {
		return false, err
	}
	if err := p.checkOwnership(ctx, objects); err != nil {
		return false, err
	}
	// Deferred, so that the list reflects this pass's writes, and is there even if a write fails.
	defer func() { p.result.AddedFields = addedFields(p.bundle.Name, objects) }()

	// 2. Decide what may be written. One failed object blocks all the others.
	writable, err := p.steps.preflight(ctx, objects)
	if err != nil || anyFailed(objects) || p.waitingFor != "" && len(writable) == 0 {
		return false, err
	}

	// 3. Write in sequence, and stop at the first error. Pods must not start without their config.
	p.result.Done = p.waitingFor == ""
	for _, o := range writable {
		if o.postponed {
			p.result.Done, p.state.readsFirst = false, true
			continue
		}
		if err := p.applyObject(ctx, o); err != nil {
			p.state.readsFirst = true
			return false, p.writeFailed(o, err)
		}
		if !p.result.Done && p.isManifestWorkload() && (o.replace || o.terminating()) {
			// Later objects may depend on this object, which is yet to be created again.
			p.state.readsFirst = true
			break
		}
	}
	if slices.ContainsFunc(writable, func(o *object) bool { return o.postponed }) {
		return false, p.pruneWebhooks(ctx, objects)
	}
	if !p.result.Done || p.bundle.Spec.Observe.Only {
		return false, nil
	}

	// 4. Prune stale objects, and delete pods that block a StatefulSet's update.
	if awaitsPods, err = p.steps.prune(ctx, objects); err != nil {
		return true, err
	}
	updating, err := p.steps.deleteStuckPods(ctx, objects)
	return awaitsPods || updating, err
}

// writeFailed returns the error, so that the write is retried with a backoff. A missing
// right becomes a Problem instead, because only a grant can fix it.
func (p *pass) writeFailed(o *object, err error) error {
	if problems.LacksRight(err) {
		p.failObject(o, err)
		return nil
	}
	return describeError(o, err)
}
