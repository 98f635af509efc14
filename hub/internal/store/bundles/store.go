package bundles

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/autoscalers"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const (
	// byBundleName indexes Bundles, and the Secrets copied for them, by the Bundle's name.
	byBundleName = "bundle"
	// parallelWrites bounds one workload's calls in flight.
	parallelWrites = 8
)

// Store reads and writes Bundles.
type Store struct {
	client   client.Client
	uncached client.Reader
	clusters *clustercache.Cache
	writes   *expectations.Tracker[v1alpha1.WorkloadReference]
}

// NewStore adds the indexes that a Store needs to mgr's cache, which must also have those of package autoscalers.
func NewStore(ctx context.Context, mgr manager.Manager, clk clock.PassiveClock, clusters *clustercache.Cache) (*Store, error) {
	err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.Bundle{}, byBundleName, func(b client.Object) []string {
		return []string{b.GetName()}
	})
	if err != nil {
		return nil, err
	}
	return &Store{
		client: mgr.GetClient(), uncached: mgr.GetAPIReader(), clusters: clusters,
		writes: expectations.NewTracker[v1alpha1.WorkloadReference](clk),
	}, indexSecrets(ctx, mgr)
}

// View is the fleet and one workload's Bundles in it.
type View struct {
	Ref     v1alpha1.WorkloadReference
	Fleet   *engine.Fleet
	Bundles Set
	// Usage is what the Bundles should ask for, or nil if the workload has no autoscaler.
	Usage *v1alpha1.UsageRequest
}

// Observe returns a view that is no older than the last write for ref, or expectations.ErrCacheStale.
func (s *Store) Observe(ctx context.Context, ref v1alpha1.WorkloadReference) (*View, error) {
	view, err := s.view(ctx, ref, s.list)
	if err != nil {
		return nil, err
	}
	view.Usage, err = autoscalers.UsageRequest(ctx, s.client, ref)
	return view, err
}

// Peek returns the clusters and Bundles as the cache has them. It is for a controller that writes no Bundle.
func (s *Store) Peek(ctx context.Context, ref v1alpha1.WorkloadReference) (*View, error) {
	return s.view(ctx, ref, s.listCached)
}

func (s *Store) view(ctx context.Context, ref v1alpha1.WorkloadReference, read func(context.Context, v1alpha1.WorkloadReference) (*v1alpha1.BundleList, error)) (*View, error) {
	fleet, err := s.clusters.Fleet(ctx)
	if err != nil {
		return nil, err
	}
	view := &View{Ref: ref, Fleet: fleet, Bundles: Set{}}
	list, err := read(ctx, ref)
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		b := &list.Items[i]
		if cluster, ok := names.ClusterOf(b.Namespace); ok && fleet.RemoteClusters[cluster] != nil {
			view.Bundles[cluster] = b
		}
	}
	return view, nil
}

func (s *Store) listCached(ctx context.Context, ref v1alpha1.WorkloadReference) (*v1alpha1.BundleList, error) {
	list := &v1alpha1.BundleList{}
	return list, s.client.List(ctx, list, client.MatchingFields{byBundleName: names.Bundle(ref)}, client.UnsafeDisableDeepCopy)
}

func (s *Store) list(ctx context.Context, ref v1alpha1.WorkloadReference) (*v1alpha1.BundleList, error) {
	list, err := s.listCached(ctx, ref)
	if err != nil {
		return nil, err
	}
	switch s.writes.Check(ref, objectsOf(list)...) {
	case expectations.Fresh:
		return list, nil
	case expectations.Stale:
		return nil, expectations.ErrCacheStale
	default:
		return s.listUncached(ctx, ref)
	}
}

func (s *Store) listUncached(ctx context.Context, ref v1alpha1.WorkloadReference) (*v1alpha1.BundleList, error) {
	list := &v1alpha1.BundleList{}
	if err := s.uncached.List(ctx, list, client.MatchingFields{"metadata.name": names.Bundle(ref)}); err != nil {
		return nil, fmt.Errorf("listing Bundles: %w", err)
	}
	s.writes.Retain(ref, objectsOf(list)...)
	return list, nil
}

func objectsOf(list *v1alpha1.BundleList) []client.Object {
	objects := make([]client.Object, len(list.Items))
	for i := range list.Items {
		objects[i] = &list.Items[i]
	}
	return objects
}

// Write makes the changes, and records the successful ones in view. It lowers no share unless every
// increase was written.
func (s *Store) Write(ctx context.Context, view *View, changes Changes) error {
	var mu sync.Mutex
	record := func(b *v1alpha1.Bundle, exists bool) {
		mu.Lock()
		defer mu.Unlock()
		cluster := clusterOf(b)
		if view.Bundles[cluster] = b; !exists {
			delete(view.Bundles, cluster)
		}
	}
	put := func(b *v1alpha1.Bundle) error {
		if err := s.put(ctx, b); err != nil {
			return err
		}
		s.writes.RecordWrite(view.Ref, b)
		record(b, true)
		return nil
	}
	if err := forEachParallel(changes.Raise, put); err != nil {
		return err
	}
	if err := forEachParallel(changes.Lower, put); err != nil {
		return err
	}
	return forEachParallel(changes.Delete, func(b *v1alpha1.Bundle) error {
		err := s.client.Delete(ctx, b.DeepCopy(), client.Preconditions(metav1.Preconditions{UID: &b.UID, ResourceVersion: &b.ResourceVersion}))
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Bundle %s/%s: %w", b.Namespace, b.Name, err)
		}
		record(b, false)
		return nil
	})
}

func (s *Store) put(ctx context.Context, b *v1alpha1.Bundle) error {
	b.Labels = labels.Merge(b.Labels, labelsOf(b.Spec.Workload, clusterOf(b)))
	var err error
	if b.ResourceVersion == "" {
		err = s.client.Create(ctx, b)
	} else {
		err = s.client.Update(ctx, b)
	}
	if err != nil {
		return fmt.Errorf("writing Bundle %s/%s: %w", b.Namespace, b.Name, err)
	}
	log.FromContext(ctx).Info("Wrote Bundle", "cluster", clusterOf(b),
		"replicas", b.Spec.Replicas, "revision", b.Spec.Revision, "remove", b.Spec.Remove)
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
