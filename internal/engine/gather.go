package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Reader reads the hub objects that a decision depends on. The hub implements it over its cache, and
// "kubectl flotilla plan" over lists and the user's files. The engine changes nothing that a Reader returns.
type Reader interface {
	QuotaReader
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
	// DecodeError is the error of Kind.Decode, if any. Workload then lacks the invalid values.
	DecodeError error
}

// Snapshot is a workload with all its inputs, ready for Decide.
type Snapshot struct {
	Request
	History History
	// Current is the revision that the workload's spec and inputs make now. History may not have it yet.
	Current *revision.Revision
	// Stall, unless nil, is why the spec and inputs make no revision now. Current is then the last stored
	// revision, which lacks its Secrets and Selector.
	Stall error

	count    int32
	settings settings
	state    plan.State
	limits   quota.Limits

	namespaceLabels map[string]string
	// placementClusters are the clusters that the workload's OCM Placement selects, or nil if it names no Placement.
	placementClusters sets.Set[string]
	whyNotInPlacement string

	engine *Engine
	reader Reader
}

// Gather reads a workload's inputs, and builds its current revision. An error is one from reader, or one
// that Stalls a workload which has no earlier revision to go on with.
func (e *Engine) Gather(ctx context.Context, reader Reader, req Request) (*Snapshot, error) {
	w := req.Workload
	s := &Snapshot{Request: req, engine: e, reader: reader, count: w.Count(), settings: settingsOf(w.FleetSpec(), req.Kind.Constraints(w))}
	var err error
	if s.History, err = reader.History(ctx, w); err != nil {
		return nil, err
	}
	s.state = s.History.RecoverState(w.FleetStatus())
	if s.namespaceLabels, err = reader.NamespaceLabels(ctx, w.GetNamespace()); err != nil {
		return nil, err
	}
	quotas, err := reader.Quotas(ctx, w.GetNamespace())
	if err != nil {
		return nil, err
	}
	s.limits = quota.LimitsOf(quotas)
	if s.Stall = s.buildCurrent(ctx); s.Stall != nil {
		if !Stalls(s.Stall) {
			return nil, s.Stall
		}
		if err := s.fallBack(s.Stall); err != nil {
			return nil, err
		}
	}
	if err := s.readPlacement(ctx); err != nil {
		if !Stalls(err) {
			return nil, err
		}
		if s.Stall == nil {
			if err := s.fallBack(err); err != nil {
				return nil, err
			}
			s.Stall = err
		}
		s.placementClusters, s.whyNotInPlacement = s.clustersInUse(), "it had no replicas when OCM Placement "+s.settings.Placement.OCMPlacement+" could last be followed"
	}
	return s, nil
}

// fallBack goes on with the last stored revision. If it can't, it returns stall.
func (s *Snapshot) fallBack(stall error) error {
	previous, err := s.engine.Content(s.History, s.History.Latest())
	if err == nil && !s.useLastAccepted(previous) {
		return stall
	}
	return err
}

// buildCurrent validates the workload, and builds its revision.
func (s *Snapshot) buildCurrent(ctx context.Context) (err error) {
	namespace := s.Workload.GetNamespace()
	if err := cmp.Or(s.DecodeError, names.CheckNamespace(namespace)); err != nil {
		return &revision.InvalidError{Err: err}
	}
	previous := func() (*revision.Content, error) { return s.engine.Content(s.History, s.History.Latest()) }
	if s.Current, err = revision.Build(s.Kind, s.Workload, s.reader.Source(ctx, namespace), previous); err != nil {
		return err
	}
	if _, err := s.settings.policy(); err != nil {
		return err
	}
	if s.History.Latest() == s.Current.ID {
		return nil
	}
	// No revision may follow one that this release can't read.
	if _, err := previous(); err != nil {
		return err
	}
	// Overrides that contradict each other on a cluster in use are a fault of the edit, so no cluster gets it.
	checked := sets.New[uint64]()
	for _, cluster := range slices.Sorted(maps.Keys(s.Bundles)) {
		target := targetOf(s.Fleet.RemoteClusters[cluster], s.Bundles[cluster])
		if matched := s.Current.MatchedOverrides(target); bits.OnesCount64(matched) > 1 && !checked.Has(matched) && !s.Bundles[cluster].Spec.Remove {
			checked.Insert(matched)
			if err := s.Current.CheckOverrides(target); err != nil {
				return fmt.Errorf("for cluster %s: %w", cluster, err)
			}
		}
	}
	return nil
}

func (s *Snapshot) readPlacement(ctx context.Context) (err error) {
	if placement := s.settings.Placement; placement != nil && placement.OCMPlacement != "" {
		s.whyNotInPlacement = "OCM Placement " + placement.OCMPlacement + " doesn't select it"
		s.placementClusters, err = s.reader.PlacementClusters(ctx, s.Workload.GetNamespace(), placement.OCMPlacement)
	}
	return err
}
