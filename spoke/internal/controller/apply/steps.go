package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// kindSteps has the steps of a pass that depend on the kind of workload. renderedSteps is for the kinds that
// Flotilla renders, and manifestSteps is for ManifestWorkloads.
type kindSteps interface {
	// kind looks up a kind, or returns discovery.ErrNotServed.
	kind(ctx context.Context, gvk schema.GroupVersionKind) (cache.Kind, error)
	// cached returns nil for an object that the cache lacks.
	cached(ctx context.Context, o *object) (client.Object, error)
	// reader reads from the API server, with no cache.
	reader() client.Reader
	writer() client.Writer
	// stale returns the Bundle's objects that exist and aren't desired.
	stale(ctx context.Context, desired []*object) ([]*object, error)

	// prepare runs before the live objects are read, and reports whether the pass can continue.
	prepare(ctx context.Context, desired []*object) (bool, error)
	// preflight validates and adjusts the desired objects. It returns those that may be written now, in sequence.
	preflight(ctx context.Context, desired []*object) ([]*object, error)
	// trackHealth has the report controller check an applied object other than the scale target.
	trackHealth(ctx context.Context, o *object) error
	// prune deletes stale objects, but keeps what old pods may use and a scale target whose replacement
	// isn't ready. It reports whether a change in the pods could leave more to do.
	prune(ctx context.Context, desired []*object) (awaitsPods bool, err error)
	// deleteStuckPods calls deleteStuckPod for each StatefulSet, and reports whether any is still updating.
	deleteStuckPods(ctx context.Context, desired []*object) (updating bool, err error)
	// removeObjects takes the next step of a removal, and reports whether nothing is left to delete.
	removeObjects(ctx context.Context) (done bool, err error)

	// deferForbidden reports whether finish will explain that a right for o is missing.
	deferForbidden(o *object) bool
	// finish runs at the end of every pass, even after an error.
	finish(ctx context.Context) error
}

func (p *pass) newSteps() (kindSteps, error) {
	if !p.isManifestWorkload() {
		return &renderedSteps{pass: p}, nil
	}
	p.state.load(p.bundle)
	a, err := p.spoke.Appliers.For(p.bundle.Name, p.namespace())
	return &manifestSteps{pass: p, applier: a}, err
}
