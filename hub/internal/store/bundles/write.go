package bundles

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
)

const (
	// parallelWrites bounds one workload's calls in flight.
	parallelWrites = 8
	// batchSize is how many Bundles WriteBatch changes, and how many Write changes between two calls of progress.
	batchSize = 64
)

// Write makes the changes, and records the successful ones in view. It lowers no share unless every increase was written.
// Between the batches of a large plan it brings view's reports up to date, and calls progress unless that is nil.
func (s *Store) Write(ctx context.Context, view *View, changes Changes, progress func(unwritten int)) error {
	b := &batch{view: view, left: math.MaxInt}
	if progress != nil {
		before := maps.Clone(view.Bundles)
		b.between = func() {
			if unwritten := countUnwritten(before, view.Bundles, changes); unwritten > 0 {
				s.refreshReports(ctx, view)
				progress(unwritten)
			}
		}
	}
	_, err := s.write(ctx, b, changes)
	return err
}

// countUnwritten leaves out the writes that tell a cluster nothing: deletions, and repairs of labels.
func countUnwritten(before, now Set, changes Changes) (n int) {
	for _, b := range slices.Concat(changes.Raise, changes.Lower) {
		was, is := before[clusterOf(b)], now[clusterOf(b)]
		if is == nil || was != nil && was.Generation == is.Generation && !equality.Semantic.DeepEqual(&was.Spec, &b.Spec) {
			n++
		}
	}
	return n
}

// refreshReports gives view each newer version of a Bundle whose spec is the same.
func (s *Store) refreshReports(ctx context.Context, view *View) {
	// The cache has synced, since view came from it.
	latest, _ := s.listCached(ctx, view.Ref)
	for _, b := range latest {
		known := view.Bundles[clusterOf(b)]
		if known != nil && known.UID == b.UID && known.Generation == b.Generation && expectations.Older(known.ResourceVersion, b.ResourceVersion) {
			view.Bundles[clusterOf(b)] = b
		}
	}
}

// WriteBatch is Write for a deletion, whose status should move while a thousand clusters are told. If done is false with
// no error, the events of its writes trigger another reconcile. A plan is always written whole, since its state is already stored.
func (s *Store) WriteBatch(ctx context.Context, view *View, changes Changes) (done bool, err error) {
	return s.write(ctx, &batch{view: view, left: batchSize}, changes)
}

func (s *Store) write(ctx context.Context, b *batch, changes Changes) (done bool, err error) {
	before := maps.Clone(b.view.Bundles)
	put := func(want *v1alpha1.Bundle) (*v1alpha1.Bundle, error) {
		written, err := s.put(ctx, before[clusterOf(want)], want)
		if err == nil {
			s.writes.RecordWrite(b.view.Ref, written)
		}
		return written, err
	}
	for _, phase := range [][]*v1alpha1.Bundle{changes.Raise, changes.Lower} {
		if done, err := b.run(phase, put); !done {
			return false, err
		}
	}
	return b.run(changes.Delete, func(old *v1alpha1.Bundle) (*v1alpha1.Bundle, error) { return nil, s.delete(ctx, old) })
}

// batch is one call of write.
type batch struct {
	mu   sync.Mutex
	view *View
	// left and written count only successes, so that clusters whose writes keep failing hold up no others.
	left, written int
	// between, unless nil, is called after each batchSize successes, if more is to be written.
	between  func()
	reported int
}

// run calls write, which returns nil for a Bundle that it has deleted, until the batch is full.
func (b *batch) run(bundles []*v1alpha1.Bundle, write func(*v1alpha1.Bundle) (*v1alpha1.Bundle, error)) (done bool, err error) {
	for len(bundles) > 0 && b.left > 0 {
		if b.between != nil && b.written-b.reported >= batchSize {
			b.reported = b.written
			b.between()
		}
		next := bundles[:min(len(bundles), b.left, batchSize)]
		bundles = bundles[len(next):]
		err = cmp.Or(err, forEachParallel(next, func(bundle *v1alpha1.Bundle) error {
			written, err := write(bundle)
			if err == nil {
				b.record(clusterOf(bundle), written)
			}
			return err
		}))
	}
	return len(bundles) == 0 && err == nil, err
}

func (b *batch) record(cluster string, written *v1alpha1.Bundle) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left, b.written = b.left-1, b.written+1
	if b.view.Bundles[cluster] = written; written == nil {
		delete(b.view.Bundles, cluster)
	}
}

// put writes want over old, which is nil for a new Bundle. The result shares its spec with want.
func (s *Store) put(ctx context.Context, old, want *v1alpha1.Bundle) (*v1alpha1.Bundle, error) {
	b := &v1alpha1.Bundle{ObjectMeta: want.ObjectMeta, Spec: want.Spec}
	b.Labels = labels.Merge(b.Labels, labelsOf(b.Spec.Workload, clusterOf(b)))
	delete(b.Labels, usualLabelsKey)
	err := s.direct.PutBundle(ctx, b)
	// A lower share and another revision rest on the cluster's last report, so a newer report must fail their writes.
	onlyRises := old != nil && b.Spec.Replicas > old.Spec.Replicas && b.Spec.Revision == old.Spec.Revision
	if onlyRises && apierrors.IsConflict(err) && s.replaceSpec(ctx, b) == nil {
		err = nil
	}
	if err != nil {
		return nil, fmt.Errorf("writing Bundle %s/%s: %w", b.Namespace, b.Name, err)
	}
	log.FromContext(ctx).Info("Wrote Bundle", "cluster", clusterOf(b),
		"replicas", b.Spec.Replicas, "revision", b.Spec.Revision, "remove", b.Spec.Remove)
	if old != nil {
		b.Status = old.Status
	}
	return b, nil
}

// replaceSpec writes b's spec unless the stored spec has changed.
func (s *Store) replaceSpec(ctx context.Context, b *v1alpha1.Bundle) error {
	spec, err := json.Marshal(b.Spec)
	if err != nil {
		return err
	}
	written := &metav1.PartialObjectMetadata{TypeMeta: b.TypeMeta, ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: b.Name}}
	err = s.client.Patch(ctx, written, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil,
		`[{"op":"test","path":"/metadata/uid","value":%q},{"op":"test","path":"/metadata/generation","value":%d},{"op":"replace","path":"/spec","value":%s}]`,
		b.UID, b.Generation, spec)))
	if err == nil {
		b.ResourceVersion, b.Generation = written.ResourceVersion, written.Generation
	}
	return err
}

func (s *Store) delete(ctx context.Context, b *v1alpha1.Bundle) error {
	target := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: b.Name}}
	if err := s.client.Delete(ctx, target, client.Preconditions{UID: &b.UID, ResourceVersion: &b.ResourceVersion}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Bundle %s/%s: %w", b.Namespace, b.Name, err)
	}
	return nil
}

// forEachParallel calls do for every item, even after a failure, and returns the first error.
func forEachParallel[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
