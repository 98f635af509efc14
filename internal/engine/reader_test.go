package engine

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
)

// memoryReader is a Reader for a hub with no revisions, Placements or Bundles.
type memoryReader struct {
	namespaceLabels map[string]string
	// report returns the capacity report of every cluster.
	report func() (*v1alpha1.Capacity, error)
}

func (*memoryReader) History(context.Context, v1alpha1.Workload) (History, error) { return nil, nil }

func (r *memoryReader) NamespaceLabels(context.Context, string) (map[string]string, error) {
	return r.namespaceLabels, nil
}

func (*memoryReader) PlacementClusters(_ context.Context, namespace, name string) (sets.Set[string], error) {
	return PlacementClusters(namespace, name, nil, nil)
}

func (*memoryReader) Source(context.Context, string) revision.Source { return &revision.Objects{} }

func (r *memoryReader) Capacity(context.Context, string) (*v1alpha1.Capacity, []v1alpha1.Bundle, error) {
	report, err := r.report()
	return report, nil, err
}

func (*memoryReader) Quotas(context.Context, string) ([]v1alpha1.FleetQuota, error) { return nil, nil }

func (*memoryReader) Workloads(context.Context, string) ([]StoredWorkload, error) { return nil, nil }
