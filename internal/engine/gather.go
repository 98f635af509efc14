package engine

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Reader reads the hub objects that a decision depends on. The hub implements it over its cache, and
// "kubectl flotilla plan" over lists and the user's files. The engine changes nothing that a Reader returns.
type Reader interface {
	// History returns the workload's stored revisions.
	History(ctx context.Context, workload v1alpha1.Workload) (History, error)
	// NamespaceLabels returns the labels of a namespace at the hub.
	NamespaceLabels(ctx context.Context, namespace string) (map[string]string, error)
	// PlacementClusters returns the clusters that an OCM Placement selects.
	PlacementClusters(ctx context.Context, namespace, name string) (sets.Set[string], error)
	// Source looks up the ConfigMaps, Secrets and RemoteYtsaurus objects of a namespace.
	Source(ctx context.Context, namespace string) revision.Source
	// Capacity returns a cluster's latest capacity report, and the Bundles of all workloads on the cluster.
	// The report is nil if the cluster is gone. Only a plan that depends on free capacity calls it.
	Capacity(ctx context.Context, cluster string) (*v1alpha1.Capacity, []v1alpha1.Bundle, error)
}

// Request is the workload to decide on, and where it runs now. The engine changes none of it.
type Request struct {
	Kind     kinds.Kind
	Workload v1alpha1.Workload
	Fleet    *Fleet
	// Bundles are the workload's Bundles on the clusters of Fleet, by cluster name.
	Bundles map[string]*v1alpha1.Bundle
}

// Snapshot is a workload with all its inputs, ready for Decide.
type Snapshot struct {
	Request
	History History
	// Current is the revision that the workload's spec and inputs make now. History may not have it yet.
	Current *revision.Revision

	namespaceLabels map[string]string
	// placementClusters are the clusters that the workload's OCM Placement selects, or nil if it names no Placement.
	placementClusters sets.Set[string]

	engine *Engine
	reader Reader
}

// Gather reads a workload's inputs, and builds its current revision. An error is a *revision.InvalidError,
// a *revision.MissingError or an error from reader.
func (e *Engine) Gather(ctx context.Context, reader Reader, req Request) (*Snapshot, error) {
	s := &Snapshot{Request: req, engine: e, reader: reader}
	namespace := req.Workload.GetNamespace()
	var err error
	if s.History, err = reader.History(ctx, req.Workload); err != nil {
		return nil, err
	}
	if s.namespaceLabels, err = reader.NamespaceLabels(ctx, namespace); err != nil {
		return nil, err
	}
	if placement := req.Workload.FleetSpec().Placement; placement != nil && placement.OCMPlacement != "" {
		if s.placementClusters, err = reader.PlacementClusters(ctx, namespace, placement.OCMPlacement); err != nil {
			return nil, err
		}
	}

	if err := names.CheckNamespace(namespace); err != nil {
		return nil, &revision.InvalidError{Err: err}
	}
	previous, err := e.Content(s.History, s.History.Latest())
	if err != nil {
		return nil, err
	}
	if s.Current, err = revision.Build(req.Kind, req.Workload, reader.Source(ctx, namespace), previous); err != nil {
		return nil, err
	}
	return s, nil
}
