package bundles

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/autoscalers"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/notify"
	"github.com/flotilla-fleet/flotilla/internal/kube/wire"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// byBundleName indexes Bundles, and the Secrets copied for them, by the Bundle's name.
const byBundleName = "bundle"

// Store reads and writes Bundles.
type Store struct {
	client   client.Client
	uncached client.Reader
	direct   *wire.Client
	clusters *clustercache.Cache
	byName   cached.Index[*v1alpha1.Bundle]
	writes   *expectations.Tracker[v1alpha1.WorkloadReference]
	changes  notify.Listeners[Change]
}

// NewStore adds the indexes that a Store needs to mgr's cache, which must also have those of package autoscalers.
func NewStore(ctx context.Context, mgr manager.Manager, direct *wire.Client, clk clock.PassiveClock, clusters *clustercache.Cache) (*Store, error) {
	byName, err := cached.NewIndex(ctx, mgr.GetCache(), &v1alpha1.Bundle{}, byBundleName, (*v1alpha1.Bundle).GetName)
	if err != nil {
		return nil, err
	}
	s := &Store{
		client: mgr.GetClient(), uncached: mgr.GetAPIReader(), direct: direct, clusters: clusters, byName: byName,
		writes: expectations.NewTracker[v1alpha1.WorkloadReference](clk),
	}
	return s, errors.Join(byName.OnChange(func(before, after *v1alpha1.Bundle) { s.changes.Notify(Change{before, after}) }), indexSecrets(ctx, mgr))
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

func (s *Store) view(ctx context.Context, ref v1alpha1.WorkloadReference, read func(context.Context, v1alpha1.WorkloadReference) ([]*v1alpha1.Bundle, error)) (*View, error) {
	fleet, err := s.clusters.Fleet(ctx)
	if err != nil {
		return nil, err
	}
	view := &View{Ref: ref, Fleet: fleet, Bundles: Set{}}
	list, err := read(ctx, ref)
	if err != nil {
		return nil, err
	}
	for _, b := range list {
		if cluster, ok := names.ClusterOf(b.Namespace); ok && fleet.RemoteClusters[cluster] != nil {
			view.Bundles[cluster] = b
		}
	}
	return view, nil
}

func (s *Store) listCached(_ context.Context, ref v1alpha1.WorkloadReference) ([]*v1alpha1.Bundle, error) {
	return s.byName.Get(names.Bundle(ref))
}

func (s *Store) list(ctx context.Context, ref v1alpha1.WorkloadReference) ([]*v1alpha1.Bundle, error) {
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

func (s *Store) listUncached(ctx context.Context, ref v1alpha1.WorkloadReference) ([]*v1alpha1.Bundle, error) {
	var found []*v1alpha1.Bundle
	compactor := NewCompactor()
	if err := s.direct.EachBundle(ctx, names.Bundle(ref), func(b *v1alpha1.Bundle) { found = append(found, compactor.compact(b)) }); err != nil {
		return nil, fmt.Errorf("listing Bundles: %w", err)
	}
	s.writes.Retain(ref, objectsOf(found)...)
	return found, nil
}

func objectsOf(list []*v1alpha1.Bundle) []client.Object {
	objects := make([]client.Object, len(list))
	for i, b := range list {
		objects[i] = b
	}
	return objects
}
