// Package preview implements "kubectl flotilla plan": it runs the hub's own engine to show what the hub would do.
// It reads from the hub, and sends it only dry runs.
package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Options describe the change to preview.
type Options struct {
	// Documents are the objects to apply. Namespace is for those that name no namespace.
	Documents []*manifest.Document
	Namespace string
	// ExplicitNamespace is true if the user chose Namespace. The preview then stays within that namespace.
	ExplicitNamespace bool
	// Without names clusters to treat as permanently Silent.
	Without []string
	// Render adds the rendered objects to the result.
	Render bool
}

// preview is the hub as it would be after the change.
type preview struct {
	Options
	reader *read.Hub
	writer *edit.Hub
	now    time.Time
	result *view.Plan

	engine *engine.Engine
	fleet  map[string]*v1alpha1.RemoteCluster
	// bundles is keyed by cluster name. It is nil if the user may not list Bundles.
	bundles map[string][]v1alpha1.Bundle
	// inputs caches the other objects that a plan depends on, from the documents or the hub.
	inputs map[read.Query]*unstructured.Unstructured
	// quotas caches the FleetQuotas, by namespace.
	quotas map[string][]v1alpha1.FleetQuota
	// touched has the namespaces in which the documents change an input, and "" if they change a RemoteCluster.
	touched map[string]bool
}

// subject is a workload to plan.
type subject struct {
	kind kinds.Kind
	// before is nil for a new workload.
	before, after *unstructured.Unstructured
	// document is nil for a workload that is only at the hub.
	document *manifest.Document
}

func (s subject) ref() v1alpha1.WorkloadReference {
	return v1alpha1.WorkloadReference{Kind: s.kind.Name, Namespace: s.after.GetNamespace(), Name: s.after.GetName()}
}

// Run plans the workloads in the documents, and the workloads at the hub that the change affects.
func Run(ctx context.Context, reader *read.Hub, writer *edit.Hub, opts Options) (*view.Plan, error) {
	p := &preview{
		Options: opts, reader: reader, writer: writer, now: time.Now(), engine: engine.New(),
		result: &view.Plan{Without: opts.Without, Workloads: []view.PlannedWorkload{}},
		inputs: map[read.Query]*unstructured.Unstructured{}, quotas: map[string][]v1alpha1.FleetQuota{}, touched: map[string]bool{},
	}
	if err := p.readFleet(ctx); err != nil {
		return nil, err
	}
	subjects, err := p.apply(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.silenceLostClusters(); err != nil {
		return nil, err
	}
	others, err := p.otherWorkloads(ctx, subjects)
	if err != nil {
		return nil, err
	}
	for _, s := range slices.Concat(subjects, others) {
		planned, err := p.plan(ctx, s)
		switch {
		case err != nil:
			return nil, err
		case planned.InManifests || planned.Affected():
			p.result.Workloads = append(p.result.Workloads, planned)
		default:
			p.result.Unaffected++
		}
	}
	p.warnOfSilence()
	return p.result, nil
}

// warnOfSilence warns of the Silent clusters on which the plan starts or stops pods.
func (p *preview) warnOfSilence() {
	silent := sets.New[string]()
	for _, planned := range p.result.Workloads {
		for _, share := range planned.Clusters {
			if rc := p.fleet[share.Cluster]; rc != nil && !share.Lost && (share.Before != share.After || share.Restarts || len(share.OtherRestarts) > 0) && !plan.ClusterOf(rc).Live {
				silent.Insert(share.Cluster)
			}
		}
	}
	if len(silent) > 0 {
		p.warnf("No pod changes on a silent cluster until it returns: %s.", text.List(sets.List(silent)))
	}
}

func (p *preview) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.result.Warnings, warning) {
		p.result.Warnings = append(p.result.Warnings, warning)
	}
}

func (p *preview) readFleet(ctx context.Context) error {
	clusters, err := read.List[v1alpha1.RemoteCluster](ctx, p.reader, read.Query{Resource: read.RemoteClusters.Resource, Verbatim: true})
	switch {
	case apierrors.IsNotFound(err):
		return read.ErrNotInstalled
	case apierrors.IsForbidden(err):
		return errors.New("a plan needs the clusters, which you may not list: ask for the ClusterRole flotilla-view-clusters")
	case err != nil:
		return err
	}
	p.fleet = map[string]*v1alpha1.RemoteCluster{}
	for i := range clusters {
		if rc := &clusters[i]; rc.DeletionTimestamp == nil {
			p.fleet[rc.Name] = rc
		}
	}

	bundles, err := read.List[v1alpha1.Bundle](ctx, p.reader, read.Bundles)
	if apierrors.IsForbidden(err) {
		return nil
	}
	p.bundles = map[string][]v1alpha1.Bundle{}
	for i := range bundles {
		if cluster, ok := names.ClusterOf(bundles[i].Namespace); ok {
			p.bundles[cluster] = append(p.bundles[cluster], bundles[i])
		}
	}
	return err
}

// otherWorkloads lists the workloads at the hub that aren't in the documents, and that the change may affect.
func (p *preview) otherWorkloads(ctx context.Context, named []subject) (others []subject, err error) {
	everywhere := len(p.Without) > 0 || p.touched[""]
	if !everywhere && len(p.touched) == 0 {
		return nil, nil
	}
	for _, kind := range kinds.All() {
		query := read.Query{Resource: v1alpha1.GroupVersion.WithResource(kind.Plural)}
		if p.ExplicitNamespace {
			query.Namespace = p.Namespace
		}
		objects, err := read.Objects(ctx, p.reader, query)
		if apierrors.IsForbidden(err) && !p.ExplicitNamespace {
			p.warnf("You may not list all namespaces, so other workloads are covered only in %s.", p.Namespace)
			query.Namespace = p.Namespace
			objects, err = read.Objects(ctx, p.reader, query)
		}
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			s := subject{kind: kind, before: object, after: object}
			if object.GetDeletionTimestamp() == nil && (everywhere || p.touched[object.GetNamespace()]) &&
				!slices.ContainsFunc(named, func(other subject) bool { return other.ref() == s.ref() }) {
				others = append(others, s)
			}
		}
	}
	return others, nil
}
