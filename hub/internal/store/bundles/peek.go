package bundles

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Peek returns a workload's Bundles as the cache has them, which may be older than the last write.
func (s *Store) Peek(ctx context.Context, ref v1alpha1.WorkloadReference) (Set, error) {
	var list v1alpha1.BundleList
	err := s.client.List(ctx, &list, client.MatchingFields{byBundleName: names.Bundle(ref)}, client.UnsafeDisableDeepCopy)
	set := Set{}
	for i := range list.Items {
		set[clusterOf(&list.Items[i])] = &list.Items[i]
	}
	return set, err
}
