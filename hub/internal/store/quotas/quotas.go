// Package quotas reads what FleetQuotas depend on, from the hub's cache.
package quotas

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/notify"
)

// Store implements engine.QuotaReader.
type Store struct {
	// Changes announces each namespace whose charges have changed.
	Changes notify.Listeners[string]

	cache   client.Reader
	bundles *bundles.Store
}

// NewStore returns a Store over a cache.
func NewStore(cache client.Reader, bundleStore *bundles.Store) *Store {
	return &Store{cache: cache, bundles: bundleStore}
}

// Quotas implements engine.QuotaReader. An empty namespace stands for all.
func (s *Store) Quotas(ctx context.Context, namespace string) ([]v1alpha1.FleetQuota, error) {
	var list v1alpha1.FleetQuotaList
	err := s.cache.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Workloads implements engine.QuotaReader.
func (s *Store) Workloads(ctx context.Context, namespace string) (stored []engine.StoredWorkload, err error) {
	var revisions appsv1.ControllerRevisionList
	if err := s.cache.List(ctx, &revisions, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	byOwner := map[types.UID][]appsv1.ControllerRevision{}
	for i := range revisions.Items {
		if owner := metav1.GetControllerOfNoCopy(&revisions.Items[i]); owner != nil {
			byOwner[owner.UID] = append(byOwner[owner.UID], revisions.Items[i])
		}
	}
	for _, kind := range kinds.All() {
		items, err := workloads.List(ctx, s.cache, kind, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
		for i := range items {
			view, err := s.bundles.Peek(ctx, v1alpha1.WorkloadReference{Kind: kind.Name, Namespace: namespace, Name: items[i].GetName()})
			if err != nil {
				return nil, err
			}
			stored = append(stored, engine.StoredWorkload{Ref: view.Ref, Bundles: view.Bundles, History: engine.HistoryOf(&items[i], byOwner[items[i].GetUID()])})
		}
	}
	return stored, nil
}
